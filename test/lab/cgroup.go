package lab

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	cgroupMount = "/sys/fs/cgroup"
	// drainTimeout is how long the helpers of a dead host's commands get to notice and exit.
	drainTimeout = 30 * time.Second
	// hybrid stands for the v2 hierarchy beside v1 ones. It has no controllers, but tells systemd when a cgroup empties.
	hybrid = "unified"
)

// A cgroup is a host's directory in one hierarchy.
type cgroup struct {
	Dir string
	// Controllers names a v1 hierarchy, as in "cpu,cpuacct" or "name=systemd". It is empty for v2.
	Controllers string
}

func (c cgroup) v2() bool { return c.Controllers == "" }

// leaf is where the host's own processes go. A v2 cgroup that hands controllers to children, as
// the host's must for pods, may hold no processes.
func (c cgroup) leaf() string {
	if c.v2() {
		return filepath.Join(c.Dir, "init.scope") // systemd's name for it
	}
	return c.Dir
}

// planCgroups says where the cgroups of a host go.
func planCgroups(lab labRecord, name string) ([]cgroup, error) {
	if lab.Machine.CgroupV2 {
		// Not beneath this process's cgroup: that holds processes, so it cannot hand out controllers.
		return []cgroup{{Dir: filepath.Join(cgroupMount, name)}}, nil
	}
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	mountinfo, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return nil, err
	}
	groups, err := planV1(string(membership), string(mountinfo), name)
	return slices.DeleteFunc(groups, func(c cgroup) bool { return c.Controllers == hybrid && !lab.Systemd }), err
}

// planV1 puts a cgroup beneath the caller's own in each mounted hierarchy, so its limits still hold.
func planV1(membership, mountinfo, name string) ([]cgroup, error) {
	var groups []cgroup
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 {
			continue
		}
		controllers, own := cmp.Or(fields[1], hybrid), fields[2]
		first, _, _ := strings.Cut(controllers, ",")
		for mount := range strings.Lines(mountinfo) {
			left, right, _ := strings.Cut(mount, " - ")
			where, what := strings.Fields(left), strings.Fields(right)
			if len(where) < 5 || len(what) < 3 {
				continue
			}
			if v1 := what[0] == "cgroup" && slices.Contains(strings.Split(what[2], ","), first); !v1 && (what[0] != "cgroup2" || first != hybrid) {
				continue
			}
			// In a container, the mount shows only a part of the hierarchy.
			if below, err := filepath.Rel(where[3], own); err == nil && filepath.IsLocal(below) {
				groups = append(groups, cgroup{Dir: filepath.Join(where[4], below, name), Controllers: controllers})
				break
			}
		}
	}
	if len(groups) == 0 {
		return nil, errors.New("no cgroup hierarchy is mounted; mount cgroup2 on " + cgroupMount)
	}
	return groups, nil
}

// delegation returns what to write to cgroup.subtree_control, given cgroup.controllers.
func delegation(available string) (string, error) {
	var enable []string
	required := []string{"cpu", "cpuset", "memory", "pids"}
	for _, controller := range append(required, "hugetlb", "io") {
		if slices.Contains(strings.Fields(available), controller) {
			enable = append(enable, "+"+controller)
		} else if slices.Contains(required, controller) {
			return "", fmt.Errorf("the kubelet needs the %s cgroup controller; enable it in the kernel or delegate it to this container", controller)
		}
	}
	return strings.Join(enable, " "), nil
}

// delegate makes a v2 cgroup's controllers available to its children.
func delegate(dir string) error {
	available, err := os.ReadFile(filepath.Join(dir, "cgroup.controllers"))
	if err != nil {
		return err
	}
	enable, err := delegation(string(available))
	if err != nil {
		return err
	}
	err = os.WriteFile(filepath.Join(dir, "cgroup.subtree_control"), []byte(enable), 0o644)
	if errors.Is(err, unix.EBUSY) {
		return fmt.Errorf("%w; %s holds processes, as in a container: move them to a child cgroup first", err, dir)
	}
	return err
}

func (c cgroup) create() error {
	parent := filepath.Dir(c.Dir)
	if c.v2() {
		if err := delegate(parent); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(c.leaf(), 0o755); err != nil {
		return fmt.Errorf("create a cgroup: %w; %s must be writable", err, cgroupMount)
	}
	if !slices.Contains(strings.Split(c.Controllers, ","), "cpuset") {
		return nil
	}
	// A new v1 cpuset has no CPUs and no memory, and refuses processes until it does.
	for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
		value, err := os.ReadFile(filepath.Join(parent, name))
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(c.Dir, name), value, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// joinCgroup moves this process into the cgroup at dir.
func joinCgroup(dir string) error {
	return os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte("0"), 0o644)
}

// rootCgroupNamespace moves this process into the groups, and this thread into a new cgroup
// namespace whose root they are.
func rootCgroupNamespace(groups []cgroup) error {
	for _, group := range groups {
		if err := joinCgroup(group.Dir); err != nil {
			return err
		}
	}
	if err := unix.Unshare(unix.CLONE_NEWCGROUP); err != nil {
		return fmt.Errorf("make a cgroup namespace: %w", err)
	}
	if group := groups[0]; group.v2() {
		if err := joinCgroup(group.leaf()); err != nil {
			return err
		}
		return delegate(group.Dir)
	}
	return nil
}

// descendants returns the cgroup's directory and those beneath it, parents first.
func (c cgroup) descendants() []string {
	var dirs []string
	// Cgroups come and go during the walk, so its errors mean nothing.
	_ = filepath.WalkDir(c.Dir, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return nil
	})
	return dirs
}

// thaw lets frozen processes die. Under v1 they do not act on SIGKILL.
func (c cgroup) thaw() {
	if c.Controllers != "freezer" {
		return
	}
	for _, dir := range c.descendants() {
		_ = os.WriteFile(filepath.Join(dir, "freezer.state"), []byte("THAWED"), 0o644) // it may be gone
	}
}

// remove deletes the cgroup from the leaves up, waiting for its last processes to leave.
func (c cgroup) remove() error {
	deadline := time.Now().Add(drainTimeout)
	for _, dir := range slices.Backward(c.descendants()) {
		for {
			err := unix.Rmdir(dir)
			if err == nil || errors.Is(err, unix.ENOENT) {
				break
			}
			if !errors.Is(err, unix.EBUSY) || time.Now().After(deadline) {
				return fmt.Errorf("remove cgroup %s: %w; its cgroup.procs lists what is left in it", dir, err)
			}
			time.Sleep(10 * time.Millisecond)
		}
	}
	return nil
}
