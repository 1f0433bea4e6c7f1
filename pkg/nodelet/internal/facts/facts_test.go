package facts

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestEachFileSystemIsListedOnce(t *testing.T) {
	root := t.TempDir()
	var err error
	for _, dir := range []string{"usr/lib", "var/lib/kubelet", "var/lib/containerd"} {
		err = errors.Join(err, os.MkdirAll(filepath.Join(root, dir), 0o700))
	}
	release := "NAME=Some\nPRETTY_NAME=\"Some Linux 9 \xff\"\n"
	if err := errors.Join(err, os.WriteFile(filepath.Join(root, "usr/lib/os-release"), []byte(release), 0o600)); err != nil {
		t.Fatal(err)
	}
	got := Gather(root, nil)
	if got.GetOs() != "Some Linux 9 ?" || got.GetKernel() == "" || got.GetMemory().GetTotalBytes() == 0 ||
		len(got.GetDisks()) != 1 || got.GetDisks()[0].GetPath() != "/var/lib/kubelet" || got.GetDisks()[0].GetTotalBytes() == 0 {
		t.Errorf("got %v", got)
	}
}

func TestAFigureStaysUntilItHasMovedEnough(t *testing.T) {
	for _, c := range []struct{ was, is, want uint64 }{{5000, 5099, 5000}, {5000, 4901, 5000}, {5000, 4900, 4900}, {90, 50, 90}, {90, 0, 0}} {
		got := steady(&pb.Space{TotalBytes: 10000, AvailableBytes: c.was}, &pb.Space{TotalBytes: 10000, AvailableBytes: c.is}, 100)
		if got.GetAvailableBytes() != c.want {
			t.Errorf("%+v: got %d", c, got.GetAvailableBytes())
		}
	}
}
