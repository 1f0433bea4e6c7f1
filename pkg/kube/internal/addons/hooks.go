package addons

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/inventory"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// hook is an object of a chart that runs at certain moments.
type hook struct {
	*object
	moments []string
	weight  int
	// transient says that it is deleted once all the hooks of its moment have succeeded.
	transient bool
	// lasting says that deleting it would lose data, or other objects.
	lasting bool
}

// hookOf returns nil for a plain object. Outside a chart every object is one, as it is to kubectl.
func hookOf(spec *pb.Addon, o *object) *hook {
	var parsed metav1.PartialObjectMetadata
	if spec.GetChartRevision() == 0 || !bytes.Contains(o.body, []byte(hookAnnotation)) || json.Unmarshal(o.body, &parsed) != nil {
		return nil
	}
	if _, ok := parsed.Annotations[hookAnnotation]; !ok {
		return nil
	}
	words := func(key string) []string {
		return strings.Fields(strings.ReplaceAll(strings.ToLower(parsed.Annotations[key]), ",", " "))
	}
	// To Helm, too, a weight that is no number is 0.
	weight, _ := strconv.Atoi(parsed.Annotations[hookAnnotation+"-weight"])
	kind := o.kind.GroupKind().String()
	return &hook{
		object: o, moments: words(hookAnnotation), weight: weight,
		transient: slices.Contains(words(hookAnnotation+"-delete-policy"), "hook-succeeded"),
		lasting:   bundle.HoldsOthers(kind) || bundle.HoldsData(kind, ""),
	}
}

// passage is the way of one content of a chart through its hooks.
type passage struct {
	progress inventory.HookProgress
	// steps never change for one content and event, since progress counts them. The objects are applied before steps[post].
	steps []hookStep
	post  int
}

// hookStep runs one hook, or tidies up after it.
type hookStep struct {
	*run
	moment          string
	tidies, removes bool
}

// newPassage goes on from the recorded progress if that is of the same content, and else begins anew.
func (w *worker) newPassage(hooks []*hook) *passage {
	spec, last := w.revision.spec, w.note.Hooks
	p := &passage{progress: last}
	if w.content != last.Content {
		p.progress = inventory.HookProgress{
			Content: w.content, Revision: spec.GetChartRevision(), Event: "upgrade", Run: rand.Text()[:10], Installed: last.Installed,
		}
		if !last.Installed {
			p.progress.Event = "install"
		} else if spec.GetChartRevision() < last.Revision {
			p.progress.Event = "rollback"
		}
	}
	// The chart has its kinds in Helm's order, which settles a tie.
	slices.SortStableFunc(hooks, func(a, b *hook) int {
		return cmp.Or(cmp.Compare(a.weight, b.weight), cmp.Compare(a.ref.Name, b.ref.Name))
	})
	plain := map[inventory.Ref]bool{}
	for it := range w.all {
		plain[it.ref] = true
	}
	for _, moment := range []string{"pre-" + p.progress.Event, "post-" + p.progress.Event} {
		p.post = len(p.steps)
		var tidying []hookStep
		for _, h := range hooks {
			if slices.Contains(h.moments, moment) {
				r := &run{item: newItem(h.object), id: moment + "-" + p.progress.Run, isHook: true, lasting: plain[h.ref] || h.lasting}
				p.steps = append(p.steps, hookStep{run: r, moment: moment})
				tidying = append(tidying, hookStep{run: r, moment: moment, tidies: true, removes: h.transient})
			}
		}
		p.steps = append(p.steps, tidying...)
	}
	return p
}

// holdsObjects reports whether the addon's other objects must wait for a hook.
func (w *worker) holdsObjects() bool {
	return w.passage != nil && (w.note.Hooks.Run != w.passage.progress.Run || w.passage.progress.Done < w.passage.post)
}

// runHooks takes the steps before the objects or, if those are applied, the ones after them. Like `helm install`,
// it does not wait for the objects to be ready, which they may be only once a later hook has run.
func (w *worker) runHooks(ctx context.Context, objectsApplied bool) {
	p := w.passage
	if p == nil {
		return
	}
	// A hook is marked with the passage, so that is on record before the first is made.
	if w.note.Hooks.Run != p.progress.Run && !w.recordPassage(ctx) {
		return
	}
	end := p.post
	if objectsApplied {
		end = len(p.steps)
	}
	for p.progress.Done < end {
		step := p.steps[p.progress.Done]
		// Tidying loses the outcome, so that must be on record first.
		if step.tidies && !p.steps[p.progress.Done-1].tidies && !w.recordPassage(ctx) {
			return
		}
		if !w.take(ctx, step) {
			break
		}
		p.progress.Done++
	}
	p.progress.Installed = p.progress.Installed || objectsApplied && p.progress.Done >= len(p.steps)
	w.recordPassage(ctx)
}

func (w *worker) take(ctx context.Context, step hookStep) (done bool) {
	if step.tidies {
		return w.tidy(ctx, step.run, step.removes)
	}
	w.advance(ctx, step.run)
	return step.phase == runSucceeded
}

func (w *worker) recordPassage(ctx context.Context) bool {
	progress := w.passage.progress
	return progress == w.note.Hooks || w.editNote(ctx, func(note *inventory.Note) { note.Hooks = progress })
}

// current returns the step that is to be taken next, if any is.
func (p *passage) current() (step hookStep, ok bool) {
	if p == nil || p.progress.Done >= len(p.steps) {
		return step, false
	}
	return p.steps[p.progress.Done], true
}

func (p *passage) report(into *problems) {
	step, ok := p.current()
	if !ok {
		return
	}
	prefix := step.moment + " hook "
	into.add(step.item, prefix)
	switch running := prefix + step.live().String() + ": waits for it to end"; {
	case step.retry.err != nil || step.waitsFor != "":
	case step.phase == runFailed:
		into.failed = append(into.failed, prefix+step.failed())
	case p.progress.Done < p.post:
		into.pending = append(into.pending, running)
	default:
		into.unavailable = append(into.unavailable, running)
	}
}
