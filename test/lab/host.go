package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/eyewall-k8s/eyewall/test/tools/files"
)

// bootTimeout is generous: containerd starts in under a second on an idle machine.
const bootTimeout = 2 * time.Minute

var errPoweredOff = errors.New("powered off")

// A Host is one machine of a lab. Its methods are safe for concurrent use.
type Host struct {
	Name string
	IPv4 netip.Addr
	IPv6 netip.Addr

	lab    *Lab
	dir    string
	number int
}

func (l *Lab) newHost(name string, number int) *Host {
	ipv4, ipv6 := addresses(number)
	return &Host{Name: name, IPv4: ipv4, IPv6: ipv6, lab: l, dir: filepath.Join(l.dir, "hosts", name), number: number}
}

// AddHost starts a host at 10.99.0.n and fd99::n, and returns when its containerd serves the
// lab's images. n is from 2 to 254.
func (l *Lab) AddHost(ctx context.Context, name string, n int) (*Host, error) {
	h, err := l.claim(ctx, name, n)
	if err != nil {
		return nil, fmt.Errorf("add host %s: %w", name, err)
	}
	if err := cloneStore(l.record.Store, h.storeDir()); err != nil {
		return nil, errors.Join(fmt.Errorf("copy images to host %s: %w", name, err), h.Remove())
	}
	if err := h.PowerOn(ctx); err != nil {
		return nil, errors.Join(err, h.Remove())
	}
	return h, nil
}

// claim records a new host, if its name and number are free.
func (l *Lab) claim(ctx context.Context, name string, n int) (*Host, error) {
	if err := checkName("host", name); err != nil {
		return nil, err
	}
	if n <= gatewayNumber || n > lastNumber {
		return nil, fmt.Errorf("number %d is out of range; use 2 to %d", n, lastNumber)
	}
	unlock, err := files.Lock(ctx, filepath.Join(l.dir, "hosts.lock"))
	if err != nil {
		return nil, err
	}
	defer unlock()
	others, err := l.Hosts()
	if err != nil {
		return nil, err
	}
	for _, other := range others {
		if other.Name == name || other.number == n {
			return nil, fmt.Errorf("the lab has a host %s at %s; remove it or choose another name and number", other.Name, other.IPv4)
		}
	}
	h := l.newHost(name, n)
	if err := os.MkdirAll(h.Disk(), 0o755); err != nil {
		return nil, err
	}
	return h, h.save(hostRecord{Number: n})
}

// Hosts returns the lab's hosts, running or not, in the order of their names.
func (l *Lab) Hosts() ([]*Host, error) {
	entries, err := os.ReadDir(filepath.Join(l.dir, "hosts"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var hosts []*Host
	for _, entry := range entries {
		h, err := l.Host(entry.Name())
		if errors.Is(err, fs.ErrNotExist) { // it is being added or removed
			continue
		} else if err != nil {
			return nil, err
		}
		hosts = append(hosts, h)
	}
	return hosts, nil
}

// Host returns the named host.
func (l *Lab) Host(name string) (*Host, error) {
	if err := checkName("host", name); err != nil {
		return nil, err
	}
	var record hostRecord
	if err := load(filepath.Join(l.dir, "hosts", name, hostFile), &record); err != nil {
		return nil, fmt.Errorf("lab %s has no host %s: %w", l.Name(), name, err)
	}
	return l.newHost(name, record.Number), nil
}

// Disk returns the directory with everything that the host has written outside /run, under the
// same paths: Disk()+"/etc/kubernetes", say. It is for reading; write through Path.
func (h *Host) Disk() string { return filepath.Join(h.dir, "disk") }

// Path returns where this process can read and write the host's file at hostPath. While the host
// is off, that is beneath Disk. An absolute symbolic link there leads out of the host, so read
// those with Run.
func (h *Host) Path(hostPath string) string {
	hostPath = filepath.Join("/", hostPath)
	if id, err := h.init(); err == nil {
		return fmt.Sprintf("/proc/%d/root%s", id.PID, hostPath)
	}
	return filepath.Join(h.Disk(), hostPath)
}

// PowerOn boots a host that is off. Only containerd starts by itself, and under systemd the enabled units.
func (h *Host) PowerOn(ctx context.Context) error {
	return h.change(ctx, "power on", func(record hostRecord) error {
		if record.Init.alive() {
			return errors.New("it is on already")
		}
		if err := h.halt(record); err != nil {
			return err
		}
		err := h.start(ctx, &record)
		if err != nil {
			return errors.Join(err, h.halt(record))
		}
		return nil
	})
}

// PowerOff kills every process of the host at once. The disk stays, writes that were not synced
// included; /run, routes and firewall rules are lost. It is safe to repeat.
func (h *Host) PowerOff() error {
	return h.change(context.Background(), "power off", h.halt)
}

// Remove powers the host off and deletes its disk. It is safe to repeat.
func (h *Host) Remove() error {
	if err := h.PowerOff(); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.RemoveAll(h.dir)
}

// change runs action on the host's record, one action at a time.
func (h *Host) change(ctx context.Context, verb string, action func(hostRecord) error) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s host %s: %w", verb, h.Name, err)
		}
	}()
	unlock, err := files.Lock(ctx, filepath.Join(h.dir, "lock"))
	if err != nil {
		return err
	}
	defer unlock()
	var record hostRecord
	if err := load(filepath.Join(h.dir, hostFile), &record); err != nil {
		return err
	}
	return action(record)
}

func (h *Host) start(ctx context.Context, record *hostRecord) (err error) {
	if record.Cgroups, err = planCgroups(h.lab.record, h.cgroupName()); err != nil {
		return err
	}
	if err := h.save(*record); err != nil {
		return err
	}
	for _, group := range record.Cgroups {
		if err := group.create(); err != nil {
			return err
		}
	}

	ready, readyWriter, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ready.Close()
	cmd := helperCommand(context.Background(), bootHelper, h.lab.dir, h.Name)
	cmd.Env = h.environment()
	cmd.ExtraFiles = []*os.File{readyWriter}
	log := filepath.Join(h.dir, "init.log")
	const namespaces = syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC
	id, leash, err := startLeashed(cmd, log, namespaces)
	readyWriter.Close()
	if err != nil {
		return err
	}
	defer leash.Close()
	record.Init = id
	if err := h.save(*record); err != nil {
		return err
	}
	if err := plugIn(h.lab.record.Keeper, id, h.number); err != nil {
		return err
	}
	if _, err := leash.Write([]byte{1}); err != nil {
		return fmt.Errorf("%w\n%s", err, tail(log))
	}

	ctx, cancel := context.WithTimeout(ctx, bootTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { ready.Close() })()
	if _, err = io.ReadFull(ready, make([]byte, 1)); err == nil && h.lab.record.Systemd {
		err = h.awaitContainerd(ctx)
	}
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return fmt.Errorf("wait for containerd: %w\n%s%s", err, tail(log), tail(filepath.Join(h.Disk(), containerdLog)))
	}
	return nil
}

// halt undoes however much of start was done.
func (h *Host) halt(record hostRecord) error {
	for _, group := range record.Cgroups {
		group.thaw()
	}
	// The kernel kills a PID namespace with its first process.
	if err := record.Init.kill(); err != nil {
		return err
	}
	errs := []error{unplug(h.lab.record.Keeper, h.number)}
	for _, group := range record.Cgroups {
		errs = append(errs, group.remove())
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return h.save(hostRecord{Number: record.Number})
}

// cgroupName has the keeper's PID because labs in two base directories may share a name.
func (h *Host) cgroupName() string {
	return fmt.Sprintf("eyewall-lab-%d-%s", h.lab.record.Keeper.PID, h.Name)
}

func (h *Host) save(record hostRecord) error { return save(filepath.Join(h.dir, hostFile), record) }

// init returns the first process of a running host.
func (h *Host) init() (processID, error) {
	var record hostRecord
	if err := load(filepath.Join(h.dir, hostFile), &record); err != nil {
		return processID{}, fmt.Errorf("host %s was removed: %w", h.Name, err)
	}
	if !record.Init.alive() {
		return processID{}, fmt.Errorf("host %s is %w", h.Name, errPoweredOff)
	}
	return record.Init, nil
}

// tail returns the end of a log for an error message, or nothing if there is no log.
func tail(path string) string {
	data, _ := os.ReadFile(path)
	return string(data[max(0, len(data)-2000):])
}
