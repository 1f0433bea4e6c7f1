package nodelet

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
)

func TestDamageToTheKubeletsCredentialsIsFound(t *testing.T) {
	dir := t.TempDir()
	put := func(name, content string) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	issued := testca.New(t).Issue(pki.Leaf{CommonName: "system:node:w1", Client: true, Lifetime: time.Hour})
	pair := issued.Certificate + issued.Key
	whole, absent := put("whole", pair), filepath.Join(dir, "absent")
	for _, tc := range []struct {
		path, node string
		existed    bool
		want       string
	}{
		{whole, "w1", true, ""},
		{whole, "w2", false, "another node's"},
		{put("cut", pair[:len(pair)-40]), "w1", false, "damaged"},
		{put("empty", ""), "w1", false, "damaged"},
		{absent, "w1", false, ""},
		{absent, "w1", true, "missing"},
	} {
		if got := certificateFault(tc.path, tc.node, tc.existed); !strings.Contains(got, tc.want) || (got == "") != (tc.want == "") {
			t.Errorf("%+v: got %q", tc, got)
		}
	}

	kubeconfig := fmt.Sprintf("clusters:\n- cluster:\n    server: https://127.0.0.1:7445\ncurrent-context: c\n"+
		"users:\n- user:\n    client-certificate: %s\n    client-key: %[1]s", whole)
	if !kubeconfigWorks(put("kubeconfig", kubeconfig)) || kubeconfigWorks(absent) {
		t.Error("a whole kubeconfig and a missing one are not told apart")
	}
	for length := range len(kubeconfig) {
		if kubeconfigWorks(put("kubeconfig", kubeconfig[:length])) {
			t.Errorf("accepted:\n%s", kubeconfig[:length])
		}
	}
}
