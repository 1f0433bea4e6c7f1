package checks

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
)

func TestABaselineWaitsOnlyForWhatARestartOfTheAPIServerCanExplain(t *testing.T) {
	for name, test := range map[string]struct {
		age            time.Duration
		failed, worked []string
		want           bool
	}{
		"workloads, soon after":         {70 * time.Second, []string{Workloads}, nil, true},
		"workloads, long after":         {recovery + time.Second, []string{Workloads}, nil, false},
		"a clock that was set back":     {-time.Hour, []string{Workloads}, nil, false},
		"Services that worked":          {time.Second, []string{Services}, []string{Services}, true},
		"Services that never did":       {time.Second, []string{Services, DNS}, []string{Lease}, false},
		"an apiserver that is the flaw": {time.Second, []string{Admission, Workloads}, []string{Admission}, false},
		"a Node under pressure":         {time.Second, []string{Node}, []string{Node}, false},
	} {
		said := ""
		host := Host{Root: t.TempDir(), Worked: test.worked, Waiting: func(reason string) { said = reason }}
		if host.awaitsRecovery(test.failed) {
			t.Errorf("%s: a host with no apiserver waits", name)
		}
		manifest, written := filepath.Join(host.Root, bundle.ManifestPath(bundle.APIServer)), time.Now().Add(-test.age)
		for _, err := range []error{
			os.MkdirAll(filepath.Dir(manifest), 0o700), os.WriteFile(manifest, nil, 0o600), os.Chtimes(manifest, written, written),
		} {
			if err != nil {
				t.Fatal(err)
			}
		}
		if got := host.awaitsRecovery(test.failed); got != test.want || got != (said != "") {
			t.Errorf("%s: waits %t and says %q, want %t", name, got, said, test.want)
		}
	}
}
