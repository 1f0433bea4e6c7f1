package takeover

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/disk"
)

// The old tools' units.
const (
	KubeletUnit = "kubelet.service"
	// kubeletPathUnit starts Typhoon's kubelet whenever its kubeconfig exists.
	kubeletPathUnit = "kubelet.path"
	// EtcdUnit is Typhoon's.
	EtcdUnit = "etcd-member.service"
)

const unitDir = "/etc/systemd/system"

// unit is one that is kept from starting.
type unit struct {
	Name string `json:"name"`
	// HadDropIns is true if its folder of them existed.
	HadDropIns bool `json:"hadDropIns,omitempty"`
}

// fencePath is the drop-in that keeps a unit from starting. A package's upgrade may enable and start a unit that is only
// disabled, and one whose file is in /etc, as Typhoon's are, cannot be masked. The unit itself stays just as it was.
func fencePath(name string) string { return unitDir + "/" + name + ".d/zz-eyewall.conf" }

func fenceText(name string) string {
	return "# Eyewall has taken over this unit's work. It cannot start while this file exists.\n" +
		"[Unit]\nConditionPathExists=!" + fencePath(name) + "\n"
}

func (t *Takeover) describeUnit(name string) unit {
	_, err := os.Stat(t.path(path.Dir(fencePath(name))))
	return unit{Name: name, HadDropIns: err == nil}
}

func (t *Takeover) kubeletUnits(ctx context.Context) []unit {
	units := []unit{t.describeUnit(KubeletUnit)}
	if _, err := os.Stat(t.path(unitDir + "/" + kubeletPathUnit)); err == nil || t.Machine.Active(ctx, kubeletPathUnit) {
		units = slices.Insert(units, 0, t.describeUnit(kubeletPathUnit))
	}
	return units
}

func names(units []unit) (all []string) {
	for _, u := range units {
		all = append(all, u.Name)
	}
	return all
}

// fence stops a part's units for good. With always false it does so only if a drop-in has gone.
func (t *Takeover) fence(ctx context.Context, p *part, always bool) error {
	for _, u := range p.Units {
		file := t.path(fencePath(u.Name))
		if text, _ := os.ReadFile(file); string(text) == fenceText(u.Name) {
			continue
		}
		always = true
		t.beforeChange()
		dir := path.Dir(file)
		if err := errors.Join(os.MkdirAll(dir, 0o755), disk.SyncDir(path.Dir(dir)), disk.WritePrivate(file, []byte(fenceText(u.Name))),
			os.Chmod(file, 0o644)); err != nil {
			return fmt.Errorf("keep %s from starting: %w", u.Name, err)
		}
	}
	if !always || len(p.Units) == 0 {
		return nil
	}
	t.Progress("stopping " + strings.Join(names(p.Units), " and "))
	return t.Machine.StopUnits(ctx, names(p.Units)...)
}

// release starts a part's units again.
func (t *Takeover) release(ctx context.Context, p *part) error {
	if len(p.Units) == 0 {
		return nil
	}
	// A path unit must not find its service still fenced.
	for _, u := range slices.Backward(p.Units) {
		err := t.remove(fencePath(u.Name))
		if !u.HadDropIns {
			err = errors.Join(err, t.remove(path.Dir(fencePath(u.Name))))
		}
		if err != nil {
			return fmt.Errorf("let %s start again: %w", u.Name, err)
		}
	}
	t.Progress("starting " + strings.Join(names(p.Units), " and "))
	return t.Machine.StartUnits(ctx, names(p.Units)...)
}
