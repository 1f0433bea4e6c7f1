package checkpoints

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/internal/pinning"
)

func TestOnlyCheckpointsThatStopTheKubeletAreCleared(t *testing.T) {
	const none, static = `{"policyName":"none"}`, `{"policyName":"static"}`
	off, one, two := pinning.Settings{}, pinning.Settings{CPU: "1"}, pinning.Settings{CPU: "2"}
	for _, tc := range []struct {
		name string
		// earlier is nil on a host whose kubelet an older nodelet started.
		earlier       *pinning.Settings
		file, content string
		now           pinning.Settings
		exit, why     string
	}{
		{"the same settings", &one, cpuState, static, one, "", ""},
		{"turned on", &off, cpuState, none, one, "", "other settings"},
		{"turned off", &one, cpuState, static, off, "", "other settings"},
		{"other reserves", &one, cpuState, static, two, "", "other settings"},
		{"the other manager's", &off, memoryState, none, one, "", ""},
		{"no record and the same policy", nil, cpuState, static, one, "", ""},
		{"no record and turned on", nil, cpuState, none, one, "", "other settings"},
		{"no record and turned off", nil, memoryState, `{"policyName":"Static"}`, off, "", "other settings"},
		{"empty", &off, memoryState, "", off, "", "damaged"},
		{"cut short", &off, "dra_manager_state", `{"Data":"{\"ki`, off, "", "damaged"},
		{"a user namespace", &off, "pods/1/userns", "{}", off, `record pod mappings for existing pod \"2\"`, ""},
		{"an empty user namespace", &off, "pods/1/userns", "", off, "", "damaged"},
		{"other CPUs", &one, cpuState, static, one, `"Failed to start ContainerManager" err="start cpu manager error: current set`, "refused"},
		{"a bad checksum", &off, "actuated_pods_state", "{}", off, `file \"/var/lib/kubelet/actuated_pods_state\" before restarting`, "refused"},
		{"an exit for another cause", &one, cpuState, static, one, `"Failed to save checkpoint" path="cpu_manager_state"`, ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "kubelet")
			path := filepath.Join(dir, tc.file)
			if tc.earlier != nil {
				if _, err := Clear(dir, *tc.earlier, nil); err != nil {
					t.Fatal(err)
				}
			}
			if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(path, []byte(tc.content), 0o600); err != nil {
				t.Fatal(err)
			}
			cleared, err := Clear(dir, tc.now, []string{tc.exit})
			_, gone := os.Stat(path)
			if err != nil || (len(cleared) > 0) != (tc.why != "") || (gone != nil) != (tc.why != "") {
				t.Fatalf("cleared %+v, %v; the file: %v", cleared, err, gone)
			}
			if tc.why == "" {
				return
			}
			aside, err := os.ReadFile(path + asideSuffix)
			if c := cleared[0]; !strings.Contains(c.Why, tc.why) || c.Planned != (tc.why == "other settings") {
				t.Errorf("cleared %+v", c)
			} else if err != nil || string(aside) != tc.content {
				t.Errorf("the copy has %q, %v", aside, err)
			}
		})
	}
}
