package regular

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestReadKeepsTheEndOfALongFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	if err := os.WriteFile(path, []byte("0123456789"), 0o600); err != nil {
		t.Fatal(err)
	}
	for limit, want := range map[int64]string{3: "789", 10: "0123456789", 99: "0123456789"} {
		if got, err := Read(path, limit); err != nil || string(got) != want {
			t.Errorf("Read(%d) = %q, %v; want %q", limit, got, err, want)
		}
	}
}

func TestReadRefusesAFIFO(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Read(path, 10); err == nil {
		t.Error("read a FIFO")
	}
}
