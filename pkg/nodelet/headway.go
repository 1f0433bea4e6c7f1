package nodelet

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/pkg/host/cri"
	"github.com/eyewall-k8s/eyewall/pkg/internal/patience"
	"github.com/eyewall-k8s/eyewall/pkg/nodelet/internal/checks"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// startingShare is the part of a core that a starting process gets when ten want one. One that only waits uses less.
	startingShare = 0.1
	// headwayMemory keeps the steps of a host that is never on trial from piling up.
	headwayMemory = time.Hour
)

// rolledOut finds the counts in an addon's message, whose other words may differ at every look.
var rolledOut = regexp.MustCompile(`\d+ of \d+ \w+`)

// headway tells a slow host from a stuck one. Three things are progress: a step that is passed for the first time, bytes of an
// image that something waits for, and work by the process that everything else waits for. A crash loop soon runs out of all three.
type headway struct {
	// count is the report's progress, and last is when it grew.
	count uint64
	last  time.Time

	// steps and efforts are those of one trial, since began.
	trial   string
	began   time.Time
	steps   map[string]bool
	efforts map[string]*patience.Effort
	// rollouts counts, for each addon, the looks at which it was available. The steps of its next rollout are new again.
	rollouts map[string]int

	// sampled is when bytes and CPU time were last read. starter is whose time that was.
	sampled time.Time
	starter string
	// pulled is the runtime's count of bytes. It was pullBase before the pull that is now awaited.
	pulled, pullBase int64
	awaited          string
}

// begin forgets the steps of an earlier trial.
func (h *headway) begin(trial string) {
	if h.steps == nil || trial != h.trial || time.Since(h.began) > headwayMemory {
		h.trial, h.began, h.steps, h.efforts = trial, time.Now(), map[string]bool{}, map[string]*patience.Effort{}
		h.rollouts = map[string]int{}
	}
}

func (h *headway) advance() { h.count, h.last = h.count+1, time.Now() }

// review counts the steps that a report shows for the first time. seen are the first of its components.
func (h *headway) review(report *pb.Report, seen []process) {
	before, waits := len(h.steps), report.GetApplyError() != ""
	step := func(words ...any) { h.steps[fmt.Sprintln(words...)] = true }
	if report.GetWorking() {
		step(report.GetApplyError())
	}
	for i, component := range report.GetComponents() {
		waits = waits || !component.GetHealthy()
		switch {
		case i < len(seen):
			step(seen[i].version, seen[i].pid != 0 || seen[i].container != "", seen[i].answers, component.GetHealthy())
		case component.GetName() == checks.Pods:
			// It names the first pod that has yet to return.
			step(component.GetMessage())
		default:
			step(component.GetName())
		}
	}
	for _, addon := range report.GetApplier().GetAddons() {
		name := addon.GetName()
		if addon.GetAvailable() {
			h.rollouts[name]++
			continue
		}
		waits = true
		step(name, h.rollouts[name], addon.GetState(), rolledOut.FindString(addon.GetMessage()))
	}
	if waits && len(h.steps) > before {
		h.advance()
	}
}

// sample looks at the work that no report shows. pulling is the image that the next bundle waits for, if any.
func (h *headway) sample(ctx context.Context, runtime *cri.Runtime, pulling string, seen []process) {
	if runtime == nil {
		return
	}
	var first process
	if i := slices.IndexFunc(seen, func(p process) bool { return !p.answers }); i >= 0 {
		first = seen[i]
	}
	if pulling != "" {
		first = process{version: pulling, awaitsRuntime: true, image: pulling}
	}
	if first.image != h.awaited {
		h.awaited, h.pullBase = first.image, h.pulled
	}
	if time.Since(h.sampled) < progressPause {
		return
	}
	h.sampled = time.Now()

	before, pid := h.pulled, first.pid
	h.pulled = runtime.Pulled(ctx)
	// An addon's rollout waits for hosts that have nothing else to report. Users' pods are left out, or a fleet would never be quiet.
	downloads := h.pulled > before && (first.image != "" || runtime.AwaitsContainer(ctx, metav1.NamespaceSystem))
	starter := first.version
	switch {
	case first.awaitsRuntime:
		pid, starter = runtime.PID(ctx), "runtime "+starter
	case first.container != "":
		pid = runtime.ContainerPID(ctx, first.container)
	}
	if works := h.works(starter, pid); works || downloads {
		h.advance()
	}
}

func (h *headway) works(starter string, pid int) bool {
	if h.efforts[starter] == nil {
		h.efforts[starter] = &patience.Effort{}
	}
	if starter != h.starter {
		h.starter = starter
		h.efforts[starter].Pause()
	}
	return pid != 0 && h.efforts[starter].Working(pid, startingShare)
}

// describePull says how far the pull of an image has come. It returns "" until bytes have been seen.
func (h *headway) describePull(image string) string {
	if image == "" || image != h.awaited || h.pulled == h.pullBase {
		return ""
	}
	// The runtime pulls several at once, and does not say whose the bytes are.
	return downloading("images, "+image+" among them", h.pulled-h.pullBase, 0)
}
