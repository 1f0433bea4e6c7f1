package service_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/host/logs"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	"github.com/eyewall-k8s/eyewall/pkg/nodelet/internal/service"
)

func write(t *testing.T, root, path string, data []byte) {
	t.Helper()
	path = filepath.Join(root, path)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600)); err != nil {
		t.Fatal(err)
	}
}

// The journal in testdata was written by systemd-journal-remote. It has four entries, of three units and of systemd itself.
func TestTheJournalGivesTheEntriesOfAUnit(t *testing.T) {
	if _, err := exec.LookPath("journalctl"); err != nil {
		t.Skip("this machine has no journalctl")
	}
	root, packed := t.TempDir(), testca.Must(os.ReadFile("testdata/system.journal.gz"))
	journal := testca.Must(io.ReadAll(testca.Must(gzip.NewReader(bytes.NewReader(packed)))))
	write(t, root, "/var/log/journal/0123456789abcdef0123456789abcdef/system.journal", journal)
	write(t, root, "/var/log/containerd.log", []byte("of another init system\n"))
	for _, c := range []struct {
		service service.Service
		lines   uint32
		want    []string
	}{
		{service.Runtime(), 200, []string{"containerd has booted", "code=killed"}},
		{service.Runtime(), 1, []string{"code=killed"}},
		{service.ControlPlane(), 1 << 31, []string{"panic: of an earlier run"}},
	} {
		got, err := c.service.Log(root, c.lines)
		if err != nil || len(got) != len(c.want) {
			t.Fatalf("got %q, %v; want %q", got, err, c.want)
		}
		for i, want := range c.want {
			if !strings.HasSuffix(got[i], want) {
				t.Errorf("got %q, want %q", got[i], want)
			}
		}
	}
}

func TestWithNoJournalAFileIsReadFromItsEnd(t *testing.T) {
	root := t.TempDir()
	if _, err := service.Runtime().Log(root, 1); err == nil || !strings.Contains(err.Error(), "/var/log/crio/crio.log") {
		t.Errorf("with no log, got %v", err)
	}
	write(t, root, "/var/log/crio/crio.log", []byte(strings.Repeat("long", logs.Window)+"\nlast \xff\n"))
	if got, err := service.Runtime().Log(root, 200); err != nil || len(got) != 1 || got[0] != "last ?" {
		t.Errorf("got %.100q, %v", got, err)
	}
}
