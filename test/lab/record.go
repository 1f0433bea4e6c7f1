package lab

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/eyewall-k8s/eyewall/test/tools/files"
)

// The base directory holds images/KEY, labs/NAME/lab.json and labs/NAME/hosts/NAME/host.json.
// Whatever is recorded there is recorded before it is used, so that any process can remove it.
const (
	labFile  = "lab.json"
	hostFile = "host.json"
)

type labRecord struct {
	Owner  processID // the process that called New
	Keeper processID // the process that holds the bridge's namespace
	Kept   bool

	Machine  machine
	Systemd  bool
	Programs []programDir // in the order of PATH
	CNIDir   string
	Sandbox  string // the reference of the pause image
	Store    string // the image store that each new host gets a clone of

	Containerd1 bool // containerd 1 has settings and flags of its own
}

// A programDir is a directory of the machine that hosts see, read-only, on their PATH.
type programDir struct {
	Name   string
	Source string
}

func (p programDir) onHost() string { return "/run/lab/" + p.Name }

type hostRecord struct {
	Number  int
	Init    processID // zero while the host is off
	Cgroups []cgroup
}

// baseDir is outside the user's cache because root owns what is in it.
func baseDir() (string, error) {
	if os.Geteuid() != 0 {
		return "", errors.New("the lab needs root to make namespaces; use sudo, as make e2e and make demo do")
	}
	return filepath.Abs(cmp.Or(os.Getenv("EYEWALL_LAB_DIR"), "/var/cache/eyewall-lab"))
}

func labDir(name string) (string, error) {
	if err := checkName("lab", name); err != nil {
		return "", err
	}
	base, err := baseDir()
	return filepath.Join(base, "labs", name), err
}

// lockLabs serialises the making and removing of labs.
func lockLabs(ctx context.Context) (unlock func(), err error) {
	return lockDir(ctx, "labs")
}

// lockDir creates and locks a directory of the base directory.
func lockDir(ctx context.Context, name string) (unlock func(), err error) {
	base, err := baseDir()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Join(base, name), 0o700); err != nil {
		return nil, fmt.Errorf("%w; set EYEWALL_LAB_DIR to a writable directory", err)
	}
	return files.Lock(ctx, filepath.Join(base, name+".lock"))
}

func save(path string, record any) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func load(path string, record any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, record); err != nil {
		return fmt.Errorf("read %s: %w; delete it", path, err)
	}
	return nil
}
