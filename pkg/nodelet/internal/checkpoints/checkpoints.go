// Package checkpoints clears the files in which a kubelet records what it has given to pods, when they would keep
// it from starting. The kubelet makes them anew from the pods that it finds.
package checkpoints

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/disk"
	"github.com/eyewall-k8s/eyewall/pkg/internal/pinning"
)

const (
	cpuState    = "cpu_manager_state"
	memoryState = "memory_manager_state"
	// recordName holds the settings that those two were written under. It lies beside them, to last as long as they do.
	recordName = "eyewall-pinning.json"
	// asideSuffix marks the last copy that was cleared, which is kept for whoever wonders why.
	asideSuffix = ".set-aside"
)

// refusal is a checkpoint, and what a kubelet says of it as it exits.
type refusal struct{ name, phrase string }

var refusals = []refusal{
	{cpuState, "start cpu manager error"},
	{memoryState, "start memory manager error"},
	{"allocated_pods_state", `allocated_pods_state" before restarting`},
	{"actuated_pods_state", `actuated_pods_state" before restarting`},
	{"dra_manager_state", "failed to get checkpoint dra_manager_state"},
}

// Cleared is a checkpoint that was set aside.
type Cleared struct {
	Path, Why string
	// Planned is true if the cause is a change of settings, and no damage.
	Planned bool
}

// Clear sets aside the checkpoints in dir on which a kubelet with these settings would not start. No kubelet may be
// running. lastExit holds the errors of the one before, if it failed.
func Clear(dir string, settings pinning.Settings, lastExit []string) (cleared []Cleared, err error) {
	var recorded pinning.Settings
	record, _ := os.ReadFile(filepath.Join(dir, recordName))
	known := json.Unmarshal(record, &recorded) == nil
	// Errors come both quoted and bare.
	said := strings.ReplaceAll(strings.Join(lastExit, "\n"), `\`, "")

	for _, checkpoint := range slices.Concat(refusals, userNamespaces(dir)) {
		c := Cleared{Path: filepath.Join(dir, checkpoint.name)}
		info, err := os.Stat(c.Path)
		if err != nil {
			continue
		}
		var data []byte
		if info.Mode().IsRegular() {
			if data, err = os.ReadFile(c.Path); err != nil {
				return cleared, fmt.Errorf("read a checkpoint of the kubelet: %w", err)
			}
		}
		was, now := settingOf(checkpoint.name, recorded), settingOf(checkpoint.name, settings)
		switch {
		case !json.Valid(data):
			c.Why = "it was empty or damaged"
		case known && was != now, !known && pins(data) != (now != ""):
			c.Why, c.Planned = "it was written under other settings", true
		case strings.Contains(said, checkpoint.phrase):
			c.Why = "the kubelet refused it"
		default:
			continue
		}
		if err := errors.Join(os.RemoveAll(c.Path+asideSuffix), os.Rename(c.Path, c.Path+asideSuffix)); err != nil {
			return cleared, fmt.Errorf("set a checkpoint of the kubelet aside, since %s: %w", c.Why, err)
		}
		cleared = append(cleared, c)
	}
	if known && recorded == settings {
		return cleared, nil
	}
	record, err = json.Marshal(settings)
	// The folder gets the mode that the kubelet would give it.
	if err = errors.Join(err, os.MkdirAll(dir, 0o750)); err != nil {
		return cleared, err
	}
	return cleared, disk.WritePrivate(filepath.Join(dir, recordName), record)
}

// userNamespaces returns the records of the IDs of pods that have a user namespace. One that is damaged stops the whole kubelet.
func userNamespaces(dir string) (found []refusal) {
	// The pattern is valid.
	names, _ := fs.Glob(os.DirFS(dir), "pods/*/userns")
	for _, name := range names {
		found = append(found, refusal{name, fmt.Sprintf("mappings for existing pod %q", filepath.Base(filepath.Dir(name)))})
	}
	return found
}

func settingOf(name string, s pinning.Settings) string {
	return map[string]string{cpuState: s.CPU, memoryState: s.Memory}[name]
}

// pins reports whether a checkpoint is that of a static policy.
func pins(data []byte) bool {
	var checkpoint struct{ PolicyName string }
	return json.Unmarshal(data, &checkpoint) == nil && slices.Contains([]string{"static", "Static"}, checkpoint.PolicyName)
}
