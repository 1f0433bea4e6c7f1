package api_test

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
)

// The bytes are spelt out, since nodelets of other releases send and expect them.
func TestALeaderSaysThatItLeadsAndNothingElseWithoutTLS(t *testing.T) {
	c := start(t)
	for question, want := range map[string]string{"LEAD?": "Y", "LEAD!": "", "GET /": ""} {
		conn := testca.Must(net.Dial("tcp", c.address))
		_ = conn.SetDeadline(time.Now().Add(deadline))
		testca.Must(io.WriteString(conn, question))
		if got, err := io.ReadAll(conn); string(got) != want || err != nil {
			t.Errorf("%q got %q and %v, want %q", question, got, err, want)
		}
		conn.Close()
	}
}
