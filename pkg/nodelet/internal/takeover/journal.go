// Package takeover takes a host from the tool that set it up, and gives it back.
//
// A host has two parts that change hands: its kubelet, and on a controller its control plane. Whatever a part displaces is
// copied aside and recorded before it is touched, and every step can be repeated, so a call that was cut short at any point
// is made good by the next, in either direction.
package takeover

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/eyewall-k8s/eyewall/pkg/disk"
)

const (
	// Dir holds the old tool's files, under their old paths.
	Dir         = "/var/lib/eyewall-adoption"
	journalPath = Dir + "/journal.json"
)

// Machine is the host's processes. Each method is safe to repeat.
type Machine interface {
	// Active reports whether a systemd unit runs.
	Active(ctx context.Context, unit string) bool
	// StopUnits and StartUnits first have systemd read its files again.
	StopUnits(ctx context.Context, units ...string) error
	StartUnits(ctx context.Context, units ...string) error
	// NoOldKubelet fails unless the old kubelet has ended, and NoEtcd unless etcd's data is free.
	NoOldKubelet(ctx context.Context) error
	NoEtcd(ctx context.Context) error
	// StopOwnKubelet returns once nodelet's has ended.
	StopOwnKubelet(ctx context.Context) error
	// EndPods returns once static pods whose manifests have gone have ended, and their names are free.
	EndPods(ctx context.Context, names ...string) error
	// AwaitAPIServer waits a while for the old tool's to be ready.
	AwaitAPIServer(ctx context.Context)
	// ForgetFiles has nodelet forget which files it wrote, so that it deletes none that is put back.
	ForgetFiles() error
}

// Takeover is for the holder of nodelet's lock, and for one goroutine. After an error it must be opened again.
type Takeover struct {
	Root    string
	Machine Machine
	// Progress is told of each step that takes time.
	Progress func(step string)

	journal journal
	// beforeChange lets a test cut the power.
	beforeChange func()
}

// journal passes from one release to the next, so it only gains fields.
type journal struct {
	Tool string `json:"tool"`
	// Node is the ID of the enrolment.
	Node string `json:"node"`
	// A part is absent while it is the old tool's.
	Kubelet      *part `json:"kubelet,omitempty"`
	ControlPlane *part `json:"controlPlane,omitempty"`
	// Committed is true once there is no way back, and Finished once the last of the old files is aside.
	Committed bool `json:"committed,omitempty"`
	Finished  bool `json:"finished,omitempty"`
}

type part struct {
	Step    step    `json:"step"`
	Units   []unit  `json:"units,omitempty"`
	Entries []entry `json:"entries,omitempty"`
	Trees   []tree  `json:"trees,omitempty"`
}

// A step is how far a part has come. One that has begun to go back goes all the way, before it can be taken again.
type step string

const (
	// taking stops the old processes. None of ours has been started.
	taking step = "taking"
	taken  step = "taken"
	// leaving stops our processes, restoring puts the old files back, and restarting lets the old processes run.
	leaving    step = "leaving"
	restoring  step = "restoring"
	restarting step = "restarting"
)

func (p *part) is(s step) bool { return p != nil && p.Step == s }

func (p *part) goingBack() bool { return p != nil && !p.is(taking) && !p.is(taken) }

// Open reads the host's journal, if it has one. It writes nothing.
func Open(root string, machine Machine, progress func(string)) (*Takeover, error) {
	t := &Takeover{Root: root, Machine: machine, Progress: progress, beforeChange: func() {}}
	data, err := os.ReadFile(t.path(journalPath))
	if errors.Is(err, fs.ErrNotExist) {
		return t, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &t.journal)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s, the record of this host's adoption: %w; "+
			"restore it, or put the files beside it back by hand and remove it", t.path(journalPath), err)
	}
	return t, nil
}

// Reversible reports whether something has been taken that GiveBack would return.
func (t *Takeover) Reversible() bool { return t.journal.Kubelet != nil && !t.journal.Committed }

// Committed reports whether an enrolment has passed the point of no return.
func (t *Takeover) Committed(node string) bool { return t.journal.Committed && t.journal.Node == node }

// HasKubelet reports whether the host's kubelet is nodelet's to run.
func (t *Takeover) HasKubelet() bool { return t.journal.Kubelet.is(taken) }

// HasControlPlane reports whether the host's control plane is nodelet's to run.
func (t *Takeover) HasControlPlane() bool { return t.journal.ControlPlane.is(taken) }

// TouchedControlPlane reports whether any of the host's control plane has been taken.
func (t *Takeover) TouchedControlPlane() bool { return t.journal.ControlPlane != nil }

// Tool names the one that the host is being taken from.
func (t *Takeover) Tool() string { return t.journal.Tool }

func (t *Takeover) path(hostPath string) string { return filepath.Join(t.Root, hostPath) }

// save makes the journal durable.
func (t *Takeover) save() error {
	data, err := json.MarshalIndent(t.journal, "", "  ")
	if err != nil {
		return err
	}
	if err := t.makeAsideDir(Dir); err != nil {
		return err
	}
	t.beforeChange()
	return disk.WritePrivate(t.path(journalPath), append(data, '\n'))
}

func (t *Takeover) advance(p *part, to step) error {
	p.Step = to
	return t.save()
}

// inTurn stops at the first failure.
func inTurn(steps ...func() error) error {
	for _, do := range steps {
		if err := do(); err != nil {
			return err
		}
	}
	return nil
}
