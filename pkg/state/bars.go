package state

import (
	"cmp"
	"slices"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// BarFormat is the first format in which a removed node's bar ends.
const BarFormat = 7

// BarredNames returns the names of removed nodes that may still have a certificate and have not joined again, sorted.
func (s State) BarredNames() []string {
	var names []string
	for _, removed := range s.AllRemovedNodes() {
		if s.Node(removed.GetName()) == nil && !removed.GetUnbarred() {
			names = append(names, removed.GetName())
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// CheckNameIsSafe refuses the name of a compromised node while it is barred. A join lifts the bar, and Kubernetes
// cannot tell the two hosts' certificates apart.
func (s State) CheckNameIsSafe(name string) error {
	for removed := range s.indexed().namesakes(name) {
		if !removed.GetCompromised() || removed.GetUnbarred() {
			continue
		}
		until := "they have expired"
		if end := removed.GetBarEndTime(); end != nil {
			until = end.AsTime().Format(time.RFC3339)
		}
		return refusal.Precondition.Errorf("%s was removed as compromised, and its certificates would work again for this host; "+
			"choose another name with --name, wait until %s, or run `ctl rotate ca kubernetes`", name, until)
	}
	return nil
}

func (s State) stepBars(step *storage.StepBars) {
	changes := map[string]*storage.RemovedNode{}
	edit := func(ids []string, change func(*storage.RemovedNode)) {
		for _, id := range ids {
			if removed := cmp.Or(changes[id], s.RemovedNode(id)); removed != nil {
				changes[id] = shallow(removed)
				change(changes[id])
			}
		}
	}
	edit(step.GetStanding(), func(removed *storage.RemovedNode) { removed.BarEndTime = step.GetEndTime() })
	edit(step.GetEnded(), func(removed *storage.RemovedNode) { removed.Unbarred = true })
	s.setRemoved(changes)
}
