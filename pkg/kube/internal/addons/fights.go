package addons

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/fieldpath"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
)

const (
	// fightRounds is how many repairs of the same loss make a fight. A person gives up sooner.
	fightRounds = 5
	// The pause before a fight's next repair doubles from firstPause. longestPause bounds how long the other's value outlives the fight.
	firstPause, longestPause = 2 * time.Second, 5 * time.Minute
	// A fight is over once a repair has stood for three times as long as the one before, within these limits. The longer covers
	// controllers that only resync, which most do every ten minutes.
	shortestPeace, longestPeace = 10 * time.Second, 15 * time.Minute
	// pausedLook spaces the looks at an object that a busy writer keeps touching during a pause.
	pausedLook = 500 * time.Millisecond
	// These keep a report small.
	shownFights, shownFields = 5, 4
)

// fieldState is what is known of others' writes to an object's fields.
type fieldState struct {
	bouts map[loss]*bout
	// open is the bout whose drift is not yet repaired, and looked is when that was last seen.
	open   *bout
	looked time.Time
}

// loss tells one drift from another by what Eyewall still owns after it, so that a fight over one field delays the repair of no other.
type loss struct {
	deleted bool
	left    [sha256.Size]byte
}

func lossOf(applied, found mark) loss {
	if found.uid != applied.uid {
		return loss{deleted: true}
	}
	return loss{left: found.entry}
}

// bout is the repairs of one loss.
type bout struct {
	rounds int
	// last is the time of the latest repair, and stood is how long the latest that was undone lasted.
	last  time.Time
	stood time.Duration
	// fields and writers are of the latest repair.
	fields  []fieldpath.Path
	writers string
}

func (b *bout) pausedUntil() time.Time {
	if b.rounds < fightRounds {
		return b.last
	}
	return b.last.Add(min(firstPause<<min(b.rounds-fightRounds, 16), longestPause))
}

func (s *fieldState) forget(now time.Time) {
	maps.DeleteFunc(s.bouts, func(_ loss, b *bout) bool {
		peace := longestPeace
		if b.rounds >= fightRounds {
			peace = min(max(3*b.stood, shortestPeace), longestPeace)
		}
		return b != s.open && now.Sub(b.last) > peace
	})
}

// lose notes drift, and reports whether its repair must wait.
func (s *fieldState) lose(now time.Time, l loss) (paused bool) {
	s.forget(now)
	if s.bouts == nil {
		s.bouts = map[loss]*bout{}
	}
	if s.bouts[l] == nil {
		s.bouts[l] = &bout{}
	}
	if b := s.bouts[l]; b != s.open {
		s.open, b.stood = b, now.Sub(b.last)
	}
	s.looked = now
	return now.Before(s.open.pausedUntil())
}

// resumes reports whether drift that was left for later is to be looked at again.
func (s *fieldState) resumes(now time.Time, due bool) bool {
	return s.open != nil && (due || !now.Before(s.open.pausedUntil()))
}

func (s *fieldState) mayLook(now time.Time) bool {
	return s.open == nil || s.resumes(now, false) || now.Sub(s.looked) >= pausedLook
}

func (s *fieldState) repaired(now time.Time, fields []fieldpath.Path, writers string) {
	if b := s.open; b != nil {
		b.rounds, b.last, b.fields, b.writers = b.rounds+1, now, fields, writers
	}
}

// settle notes that the object is as it should be.
func (s *fieldState) settle() { s.open = nil }

// fights describes those that are going on. It names fields, and never their values.
func (w *worker) fights() (all []string) {
	for it := range w.all {
		if it.shadowed {
			continue
		}
		it.fields.forget(time.Now())
		for l, b := range it.fields.bouts {
			if b.rounds >= fightRounds {
				all = append(all, conn.Bounded(describeFight(it, l, b)))
			}
		}
	}
	slices.Sort(all)
	if all = slices.Compact(all); len(all) > shownFights {
		return append(all[:shownFights], fmt.Sprintf("others keep changing %d more of its objects or fields", len(all)-shownFights))
	}
	return all
}

func describeFight(it *item, l loss, b *bout) string {
	const slowed = "so its repairs are slowed; stop that"
	ref := it.live()
	if l.deleted {
		return fmt.Sprintf("%s: another writer keeps deleting it, %s, or take the object out of the addon", ref, slowed)
	}
	var names, ignorable []string
	for _, path := range b.fields[:min(len(b.fields), shownFields)] {
		if names = append(names, path.String()); !path.Identifies() {
			ignorable = append(ignorable, strconv.Quote(path.String()))
		}
	}
	if len(names) == 0 {
		names = []string{"metadata.managedFields"}
	} else if len(b.fields) > shownFields {
		names = append(names, "and more")
	}
	text := fmt.Sprintf("%s: %s keeps changing %s, %s", ref, b.writers, strings.Join(names, ", "), slowed)
	switch {
	case slices.Contains([]string{config.CoreDNSSwitch, config.KubeProxySwitch, config.CNISwitch}, it.addon):
		return fmt.Sprintf("%s, or hand the component over with `ctl component disable %s --keep`", text, it.addon)
	case it.addon == bundle.CoreAddon, len(ignorable) == 0:
		return text
	}
	selector := "kind: " + ref.Kind
	if ref.Namespace != "" {
		selector += fmt.Sprintf(", namespace: %q", ref.Namespace)
	}
	return fmt.Sprintf("%s, or give the addon ignore: [{%s, name: %q, fields: [%s]}]", text, selector, ref.Name, strings.Join(ignorable, ", "))
}

// writersOf says who had set some fields. Kubernetes does not record who removed one, so that can only be hinted at.
func writersOf(live *unstructured.Unstructured, fields []fieldpath.Path) string {
	var writers []string
	for _, path := range fields[:min(len(fields), shownFields)] {
		writers = append(writers, ownersOf(live, path)...)
	}
	if slices.Sort(writers); len(writers) > 0 {
		return strings.Join(slices.Compact(writers), " or ")
	}
	if others := otherWriters(live.GetManagedFields()); len(others) > 0 {
		return "another writer (perhaps " + strings.Join(others, " or ") + ")"
	}
	return "another writer"
}

// changesByItself reports whether a field says nothing of drift.
func changesByItself(path fieldpath.Path) bool {
	if len(path) < 2 || path[0].Name != "metadata" {
		return path[0].Name == "status"
	}
	return slices.Contains([]string{"managedFields", "resourceVersion", "generation"}, path[1].Name) ||
		path[len(path)-1].Name == givenAnnotation
}
