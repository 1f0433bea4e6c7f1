// Package expect holds the small checks that several suites make.
package expect

import (
	"errors"
	"io/fs"
	"os"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// File returns the text of a file that must exist.
func File(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// Absent fails the test if anything is at path.
func Absent(t testing.TB, path string) {
	t.Helper()
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%s: got %v, want it not to exist", path, err)
	}
}

// Gone returns an error unless the result of a Get is that the object does not exist.
func Gone(_ any, err error) error {
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case err == nil:
		return errors.New("it still exists")
	}
	return err
}
