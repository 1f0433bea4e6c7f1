//go:build !unix

package userfile

import (
	"io/fs"
	"os"
)

// lock holds nothing, since Windows cannot replace a file that is open.
func lock(string) (unlock func(), err error) { return func() {}, nil }

// keepOwner has nothing to do where a new file inherits its folder's access rules.
func keepOwner(*os.File, fs.FileInfo) error { return nil }
