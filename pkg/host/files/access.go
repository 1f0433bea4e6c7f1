package files

import (
	"fmt"

	"golang.org/x/sys/unix"
)

func (t *Tree) accessOf(mode, owner uint32) access {
	return t.accessIn(unix.Stat_t{Mode: mode, Uid: owner, Gid: owner})
}

func (t *Tree) accessIn(st unix.Stat_t) access {
	a := access{Mode: st.Mode & 0o7777}
	if t.chown {
		a.UID, a.GID = st.Uid, st.Gid
	}
	return a
}

func (t *Tree) setAccess(fd int, a access) error {
	if t.chown {
		if err := unix.Fchown(fd, int(a.UID), int(a.GID)); err != nil {
			return fmt.Errorf("set the owner to %d: %w", a.UID, err)
		}
	}
	if err := unix.Fchmod(fd, a.Mode); err != nil {
		return fmt.Errorf("set the mode to %04o: %w", a.Mode, err)
	}
	// Some file systems accept both calls and ignore them. Every pass would then repair the last.
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return err
	}
	if t.accessIn(st) != a {
		return fmt.Errorf("the file system does not keep mode %04o and owner %d; use one that does", a.Mode, a.UID)
	}
	return nil
}

// driftFrom says how a differs from what was set, or nothing if it does not.
func (a access) driftFrom(set access) string {
	switch {
	case a.Mode != set.Mode:
		return fmt.Sprintf("had mode %04o, not %04o", a.Mode, set.Mode)
	case a != set:
		return fmt.Sprintf("had owner %d:%d, not %d:%d", a.UID, a.GID, set.UID, set.GID)
	default:
		return ""
	}
}
