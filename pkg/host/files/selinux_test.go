package files

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
)

func TestSELinuxNeedsALoadedPolicy(t *testing.T) {
	h := newHost(t)
	enabled := func() bool { return newLabeller(h.root) != labeller{} }
	if enabled() {
		t.Error("enabled with no selinuxfs")
	}
	h.put("/sys/fs/selinux/enforce", "0")
	h.put("/proc/self/attr/current", "kernel\x00")
	if enabled() {
		t.Error("enabled with no policy")
	}
	h.put("/proc/self/attr/current", "system_u:system_r:unconfined_service_t:s0\x00")
	if !enabled() {
		t.Error("not enabled with a policy")
	}
}

func TestWhatPodsMountIsLabelled(t *testing.T) {
	// A user attribute goes through the same calls, and needs neither SELinux nor root.
	const attribute = "user.label"
	h := newHost(t)
	if err := unix.Setxattr(h.root, attribute, []byte("x"), 0); err != nil {
		t.Fatalf("no extended attributes here: %v; set TMPDIR to a directory that has them", err)
	}
	h.tree.labels = labeller{attribute: attribute}
	restored := bundle.EtcdDataDir + "/member/db"
	h.put(restored, "data")
	h.sync(controller())
	h.must(unix.Removexattr(h.at(secret), attribute))
	h.repairs(h.sync(controller()), Repair{secret, "SELinux"})

	for path, want := range map[string]bool{secretDir: true, secret: true, restored: true, manifest: false, bundle.PKIDir: false} {
		label := make([]byte, 100)
		_, _ = unix.Getxattr(h.at(path), attribute, label)
		if got := strings.Contains(string(label), "container_file_t"); got != want {
			t.Errorf("%s labelled: %v, want %v", path, got, want)
		}
	}
}
