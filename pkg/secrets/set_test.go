package secrets

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
)

func TestParseUndoesMarshal(t *testing.T) {
	made := testca.Must(New(nil, time.Now())).Secrets
	if again := testca.Must(Parse(made.Marshal())); !bytes.Equal(again.Marshal(), made.Marshal()) || again.CAKey != made.CAKey {
		t.Error("the secrets came back changed")
	}
}

func TestPrintingASetShowsNoSecret(t *testing.T) {
	set := testca.Must(New(nil, time.Now()))
	var out bytes.Buffer
	fmt.Fprintf(&out, "%v %+v %#v %+v", set, *set, *set, *set.Secrets)
	slog.New(slog.NewJSONHandler(&out, nil)).Info("made", "set", set, "secrets", set.Secrets)
	if text := out.String(); strings.Contains(text, "PRIVATE KEY") || strings.Contains(text, `Secret":`) || strings.Contains(text, "Secret:") {
		t.Error("a key or a token's secret was printed")
	}
}
