package userfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

func TestUpdatesTakeTurnsAndBringNoRemovedFileBack(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "file")
	if err := Create(path, nil); err != nil {
		t.Fatal(err)
	}
	grow := func(old []byte) ([]byte, error) { return append(old, 'x'), nil }
	var work sync.WaitGroup
	for range 10 {
		work.Go(func() {
			if err := Update(path, grow); err != nil {
				t.Error(err)
			}
		})
	}
	work.Wait()
	if err := Create(path, []byte("other")); !errors.Is(err, fs.ErrExist) {
		t.Errorf("a second Create: %v", err)
	}
	if data, _ := os.ReadFile(path); string(data) != "xxxxxxxxxx" {
		t.Errorf("ten updates left %q", data)
	}

	err := Update(path, func(old []byte) ([]byte, error) {
		work.Go(func() {
			if err := Remove(path); err != nil {
				t.Error(err)
			}
		})
		return grow(old)
	})
	work.Wait()
	if left, _ := os.ReadDir(filepath.Dir(path)); err != nil || len(left) > 0 {
		t.Errorf("%v, and the folder has %v", err, left)
	}
}
