package files

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// containerType is the type and level of files that every container may use.
const containerType = ":container_file_t:s0"

// labeller gives files the SELinux label for containers. The zero value is for hosts without SELinux.
type labeller struct {
	attribute string
}

func newLabeller(root string) labeller {
	if _, err := os.Stat(filepath.Join(root, "sys/fs/selinux/enforce")); err != nil {
		return labeller{}
	}
	// Until a policy is loaded, every process has this context and no label means anything.
	context, _ := os.ReadFile(filepath.Join(root, "proc/self/attr/current"))
	if strings.TrimRight(string(context), "\x00\n") == "kernel" {
		return labeller{}
	}
	return labeller{attribute: "security.selinux"}
}

// has reports whether the file needs no new label.
func (l labeller) has(fd int) bool {
	if l.attribute == "" {
		return true
	}
	label := make([]byte, 256)
	n, err := unix.Fgetxattr(fd, l.attribute, label)
	if err != nil {
		return errors.Is(err, unix.ENOTSUP)
	}
	return strings.HasSuffix(strings.TrimRight(string(label[:n]), "\x00"), containerType)
}

func (l labeller) set(fd int) error {
	if l.has(fd) {
		return nil
	}
	if err := unix.Fsetxattr(fd, l.attribute, []byte("system_u:object_r"+containerType+"\x00"), 0); err != nil {
		return fmt.Errorf("set the SELinux label for containers (is container-selinux installed?): %w", err)
	}
	return nil
}

// setTree labels a directory and all in it, such as restored etcd data. The directory comes last,
// so that an interrupted run is repeated.
func (l labeller) setTree(d dir) error {
	names, err := d.names()
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := l.setEntry(d, name); err != nil && !absent(err) {
			return err
		}
	}
	return l.set(d.fd)
}

func (l labeller) setEntry(d dir, name string) error {
	if sub, err := d.sub(name); err == nil {
		defer sub.close()
		return l.setTree(sub)
	}
	f, err := d.openFile(name)
	if err != nil {
		return err
	}
	defer f.Close()
	// A hard link shares its label with a file elsewhere.
	var st unix.Stat_t
	if err := unix.Fstat(int(f.Fd()), &st); err != nil || st.Nlink > 1 {
		return err
	}
	return l.set(int(f.Fd()))
}
