package failover

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

func TestScheduledBackups(t *testing.T) {
	c := newCluster(t, bundle.Etcd)
	folder, passphraseFile := filepath.Join(c.Dir, "backups"), filepath.Join(c.Dir, "scheduled-passphrase")
	other := c.File(t, "backups/other-20200101T000000Z.age", "another cluster's")
	c1 := c.found(t, fmt.Sprintf("backup: {directory: %q, passphraseFile: %q, every: 2s, keep: 2}\n", folder, passphraseFile))
	c1.put(t, "kept", "by a schedule")
	c.awaitProblem(t, "backup on c1", passphraseFile)
	c.Ctl("status").OK(t).Prints(t, "never")

	c.File(t, filepath.Base(passphraseFile), passphrase)
	var seen, kept []string
	loopback.Eventually(t, "three backups were made and the newest two kept", func() (err error) {
		kept, err = filepath.Glob(filepath.Join(folder, "loopback-*.age"))
		seen = slices.Compact(slices.Sorted(slices.Values(append(seen, kept...))))
		if err == nil && (len(seen) < 3 || !slices.Equal(kept, seen[len(seen)-2:])) {
			return fmt.Errorf("of %v, the folder has %v", seen, kept)
		}
		return err
	})
	c.AwaitStatus(t, "the failure is over", func(s *pb.Status) bool { return s.GetBackupTime() != nil && !reports(s, "backup on") })
	if r := c.Ctl("status").OK(t).Prints(t, "Last backup:"); strings.Contains(r.Stdout, "never") {
		t.Errorf("want the backup's age: %s", r)
	}
	c1.powerOff()
	if expect.File(t, other) != "another cluster's" {
		t.Error("retention changed a file that is not this cluster's")
	}

	kept, err := filepath.Glob(filepath.Join(folder, "loopback-*.age"))
	check(t, err)
	c.restore(t, c.Host(t, "r1"), c.File(t, "newest.age", expect.File(t, kept[len(kept)-1]))).expectValue(t, "kept", "by a schedule")
}
