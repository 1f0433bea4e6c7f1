// Package lab runs Kubernetes hosts on one Linux machine, on a network with no way out. It needs root.
//
// A host is a set of namespaces (network, mount, PID, UTS, IPC and cgroup) with its own disk and
// containerd. Of the machine's files it sees only /usr and /etc, copy-on-write, and /dev, or under
// systemd a few devices. Host N has the addresses 10.99.0.N and fd99::N on a bridge that has a network
// namespace to itself.
//
// Only processes hold these namespaces, so the machine's own network and mounts never change.
// When the process that made a lab ends, by whatever means, the lab is removed unless Keep was
// called. If even that clean-up is killed, the next New finishes it.
//
// Labs and their image stores lie in /var/cache/eyewall-lab, or in $EYEWALL_LAB_DIR.
package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/eyewall-k8s/eyewall/test/tools"
	"github.com/eyewall-k8s/eyewall/test/tools/files"
)

// Options describes a lab.
type Options struct {
	// Name tells apart labs that run at the same time. It is a DNS label.
	Name string
	// KubernetesVersion is that of the programs on hosts and in images. The default is tools.KubernetesVersion.
	KubernetesVersion string
	// BinDir, if set, is a directory of programs that comes first on each host's PATH.
	BinDir string
	// Images are references to build from local programs and load on every host, as ImagesFor
	// returns them. ProbeImage is always added.
	Images []string
	// Systemd makes systemd each host's process 1, and the runtime's cgroup driver. Units log to /var/log/NAME.log.
	Systemd bool
	// QuickContainerd lets hosts run the distribution's containerd, if that saves compiling the pinned one.
	QuickContainerd bool
}

// A Lab is a network and the hosts on it. Its methods are safe for concurrent use.
type Lab struct {
	dir    string
	record labRecord
	// leash is the pipe whose closing tells the keeper to remove the lab. It is nil after Open.
	leash *os.File
}

// New makes a lab with no hosts, after getting the tools, system packages and images it needs.
func New(ctx context.Context, options Options) (*Lab, error) {
	dir, err := labDir(options.Name)
	if err != nil {
		return nil, err
	}
	record, images, err := prepare(ctx, options)
	if err != nil {
		return nil, err
	}
	l := &Lab{dir: dir, record: record}
	if err := l.create(ctx); err != nil {
		return nil, fmt.Errorf("create lab %s: %w", options.Name, err)
	}
	if err := l.useImages(ctx, images); err != nil {
		return nil, errors.Join(fmt.Errorf("load images: %w", err), l.Close())
	}
	return l, nil
}

// prepare gets everything that hosts run.
func prepare(ctx context.Context, options Options) (labRecord, []image, error) {
	machine, err := inspectMachine()
	if err != nil {
		return labRecord{}, nil, err
	}
	var more []string
	if _, err := os.Stat(systemdProgram); err != nil && options.Systemd {
		more = []string{"systemd"}
	}
	system, err := ensureSystem(ctx, more...)
	if err == nil && options.Systemd {
		err = checkSystemd()
	}
	if err != nil {
		return labRecord{}, nil, err
	}
	version := cmp.Or(options.KubernetesVersion, tools.KubernetesVersion())
	kubernetes, err := tools.Kubernetes(ctx, version)
	if err != nil {
		return labRecord{}, nil, err
	}
	containerd, containerd1, err := findContainerd(ctx, options.QuickContainerd, version)
	if err != nil {
		return labRecord{}, nil, err
	}
	probe, err := tools.Probe(ctx)
	if err != nil {
		return labRecord{}, nil, err
	}
	images, sandbox, err := planImages(ctx, options.Images, kubernetes, system)
	if err != nil {
		return labRecord{}, nil, err
	}
	record := labRecord{Machine: machine, CNIDir: system.cniDir, Sandbox: sandbox, Systemd: options.Systemd, Containerd1: containerd1}
	if options.BinDir != "" {
		dir, err := filepath.Abs(options.BinDir)
		if err == nil {
			_, err = os.Stat(dir)
		}
		if err != nil {
			return labRecord{}, nil, fmt.Errorf("find the programs for hosts: %w; run make build", err)
		}
		record.Programs = append(record.Programs, programDir{"eyewall", dir})
	}
	record.Programs = append(record.Programs,
		programDir{"kubernetes", kubernetes}, programDir{"containerd", containerd}, programDir{"probe", filepath.Dir(probe)})
	return record, images, nil
}

// create claims the lab's name and starts its network.
func (l *Lab) create(ctx context.Context) error {
	unlock, err := lockLabs(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if err := removeAbandoned(filepath.Dir(l.dir)); err != nil {
		return err
	}
	if err := os.Mkdir(l.dir, 0o755); errors.Is(err, fs.ErrExist) {
		return errors.New("a lab of that name is running; wait for it to end, or remove it with: bin/lab down -name " + l.Name())
	} else if err != nil {
		return err
	}
	if err := l.startKeeper(); err != nil {
		return errors.Join(err, destroyLab(l.dir))
	}
	return nil
}

// Open returns a running lab that another process made.
func Open(name string) (*Lab, error) {
	dir, err := labDir(name)
	if err != nil {
		return nil, err
	}
	l := &Lab{dir: dir}
	if err := load(filepath.Join(dir, labFile), &l.record); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if !l.record.Keeper.alive() {
		return nil, fmt.Errorf("lab %s is not running; make demo starts one", name)
	}
	return l, nil
}

// Name returns the lab's name.
func (l *Lab) Name() string { return filepath.Base(l.dir) }

// Keep lets the lab outlive this process, until Close or Remove.
func (l *Lab) Keep() error {
	record := l.record
	record.Kept = true
	return save(filepath.Join(l.dir, labFile), record)
}

// Close removes the lab: its processes, namespaces, cgroups and disks. It is safe to repeat.
func (l *Lab) Close() error {
	if l.leash != nil {
		defer l.leash.Close()
	}
	// The name may by now belong to a newer lab.
	return removeIf(l.dir, func(current labRecord) bool { return current.Keeper == l.record.Keeper })
}

// Remove removes the named lab, if there is one, whichever process made it.
func Remove(name string) error {
	dir, err := labDir(name)
	if err != nil {
		return err
	}
	return removeIf(dir, func(labRecord) bool { return true })
}

// KeepLogs saves the logs in a new temporary folder, which the user who ran sudo can read.
func (l *Lab) KeepLogs() (dir string, err error) {
	if dir, err = os.MkdirTemp("", l.Name()+"-logs-"); err != nil {
		return "", err
	}
	return dir, errors.Join(os.Chmod(dir, 0o755), l.SaveLogs(dir))
}

// SaveLogs copies each host's /var/log, which has its pods' logs too, to dir/HOST.
func (l *Lab) SaveLogs(dir string) error {
	hosts, err := l.Hosts()
	errs := []error{err}
	for _, h := range hosts {
		logs := filepath.Join(h.Disk(), "var/log")
		errs = append(errs, filepath.WalkDir(logs, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				target := filepath.Join(dir, h.Name, strings.TrimPrefix(path, logs))
				err = errors.Join(os.MkdirAll(filepath.Dir(target), 0o755), files.Copy(path, target))
			}
			if errors.Is(err, fs.ErrNotExist) { // a running kubelet removes old logs
				return nil
			}
			return err
		}))
	}
	return errors.Join(errs...)
}

var dnsLabel = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)

func checkName(kind, name string) error {
	if !dnsLabel.MatchString(name) {
		return fmt.Errorf("%q cannot name a %s; use up to 63 lower-case letters, digits and inner hyphens", name, kind)
	}
	return nil
}
