package addons

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"

	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
)

const (
	kindJob = "Job.batch"
	kindPod = "Pod"
	// runAnnotation says which run a live object is for.
	runAnnotation  = "eyewall.io/run"
	hookAnnotation = "helm.sh/hook"
	// recheckRun catches an object that the watch has lost, with its label.
	recheckRun = 15 * time.Second
)

// run is an object that is made to happen once, and is not kept true: a Job, or a hook of a chart.
type run struct {
	*item
	// id differs whenever the object must happen again.
	id string
	// lasting says that the object holds data or is wanted for good, so it is written over and never deleted.
	lasting bool
	isHook  bool
	phase   runPhase
	// failure says why it failed.
	failure string
	// lookAt is when the live object is read next.
	lookAt time.Time
}

type runPhase int

const (
	runAbsent runPhase = iota
	runCreated
	runStarted
	runFailed
	runSucceeded
)

// liveRun is what tells how a Job or a Pod is faring.
type liveRun struct {
	metav1.PartialObjectMetadata
	Spec struct {
		Suspend bool   `json:"suspend"`
		TTL     *int64 `json:"ttlSecondsAfterFinished"`
	} `json:"spec"`
	Status struct {
		StartTime  *metav1.Time       `json:"startTime"`
		Conditions []metav1.Condition `json:"conditions"`
		Phase      string             `json:"phase"`
		Reason     string             `json:"reason"`
	} `json:"status"`
}

func (r *run) ends() bool { return r.is(kindJob) || r.is(kindPod) }

func (r *run) outcome(live *liveRun) (phase runPhase, failure string) {
	if !r.ends() || live.Status.Phase == "Succeeded" {
		return runSucceeded, ""
	}
	if live.Status.Phase == "Failed" {
		return runFailed, cmp.Or(live.Status.Reason, "a container exited with an error")
	}
	for _, condition := range live.Status.Conditions {
		switch {
		case condition.Status != metav1.ConditionTrue:
		case condition.Type == "Complete":
			return runSucceeded, ""
		case condition.Type == "Failed":
			return runFailed, condition.Reason + ": " + condition.Message
		}
	}
	if live.Status.StartTime != nil || live.Spec.Suspend {
		return runStarted, ""
	}
	return runCreated, ""
}

// advance takes a run as far as it goes without waiting.
func (w *worker) advance(ctx context.Context, r *run) {
	now := time.Now()
	if r.phase == runSucceeded || w.stopped(ctx) || now.Before(r.lookAt) || now.Before(r.retry.retryAt) || !w.locate(ctx, r.item) {
		return
	}
	r.waitsFor = ""
	live, err := w.readRun(ctx, r)
	if err != nil {
		r.fail(explain(r.ref, err), retryWindow)
		return
	}
	if live != nil && live.Annotations[runAnnotation] == r.id {
		if phase, _ := r.outcome(live); phase == runSucceeded || live.DeletionTimestamp == nil {
			r.observe(live)
			return
		}
	}
	if live != nil && live.DeletionTimestamp != nil {
		r.waitsFor, r.retry = "its last run to be deleted; if that stays, check its finalizers", retry{}
		return
	}
	w.begin(ctx, r, live)
}

func (r *run) observe(live *liveRun) {
	r.phase, r.failure = r.outcome(live)
	r.retry, r.lookAt = retry{}, time.Now().Add(recheckRun)
}

// readRun returns nil if there is no such object.
func (w *worker) readRun(ctx context.Context, r *run) (*liveRun, error) {
	live, err := r.send(ctx, r.resource.At(w.client.Core.Get(), r.live().Namespace))
	if apierrors.IsNotFound(err) {
		return nil, nil //nolint:nilnil // Absence is an answer.
	}
	return live, err
}

func (r *run) send(ctx context.Context, request *rest.Request) (*liveRun, error) {
	result := request.Name(r.ref.Name).SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	body, _ := result.Raw()
	live := &liveRun{}
	if !r.ends() {
		return live, json.Unmarshal(body, &live.PartialObjectMetadata)
	}
	return live, json.Unmarshal(body, live)
}

// begin creates the object. former is the one that has its name now, if any does.
func (w *worker) begin(ctx context.Context, r *run, former *liveRun) {
	interrupted := r.phase == runCreated || r.phase == runStarted
	if w.waitsItsTurn(ctx, r.item) || interrupted && r.repairs.Tokens() < 1 {
		return
	}
	if err := w.manager.config.Inventory.Sync(ctx, w.client); err != nil {
		w.manager.wake.Raise()
		r.retry.note(time.Now(), err, retryForever)
		return
	}
	// A Job with no mark is from a release that set none. It has run already, unless it is too different to be written over.
	replace := former != nil && r.mayReplace(former) && (r.isHook || former.Annotations[runAnnotation] != "")
	var live *liveRun
	var err error
	if !replace {
		live, err = w.createRun(ctx, r)
		if err != nil && former != nil && w.immutable(ctx, r.item, err) {
			if replace = r.mayReplace(former); !replace {
				r.fail(explainImmutable(err), 0)
				return
			}
		}
	}
	if replace {
		r.phase, r.waitsFor = runAbsent, "its last run to be deleted"
		if err = w.deleteRun(ctx, r, former); err == nil {
			r.retry = retry{}
			w.wake.Raise()
			return
		}
	}
	if err != nil {
		r.waitsFor = ""
		r.fail(explain(r.ref, err), w.plan.retryWindowFor(r.object, err))
		return
	}
	if interrupted {
		r.repairs.Allow()
		w.manager.config.Repaired(w.revision.name, r.live().String(), "was deleted before it ended; started again")
	}
	r.observe(live)
}

// mayReplace reports whether an object is Eyewall's, or a hook that Helm left and would itself delete.
func (r *run) mayReplace(live *liveRun) bool {
	ours := live.Labels[Label] != "" && ourEntry(&live.PartialObjectMetadata) != nil
	return !r.lasting && (ours || r.isHook && live.Annotations[hookAnnotation] != "")
}

// createRun leaves out a Job's time to live, or the Job could be gone before its outcome has been recorded. See tidy.
func (w *worker) createRun(ctx context.Context, r *run) (*liveRun, error) {
	var u unstructured.Unstructured
	if err := json.Unmarshal(r.body, &u.Object); err != nil {
		return nil, errors.New("is not a JSON object")
	}
	if r.is(kindJob) {
		unstructured.RemoveNestedField(u.Object, "spec", "ttlSecondsAfterFinished")
	}
	metadata, _ := childMap(u.Object, "metadata")
	annotations, ok := childMap(metadata, "annotations")
	if !ok {
		return nil, errors.New("has metadata.annotations that are not a map")
	}
	annotations[runAnnotation] = r.id
	body, err := json.Marshal(u.Object)
	if err != nil {
		return nil, errors.New("cannot be encoded as JSON")
	}
	return r.send(ctx, r.resource.At(w.client.Core.Patch(types.ApplyPatchType), r.live().Namespace).Body(body).
		Param("fieldManager", conn.FieldManager).Param("force", "true").Param("fieldValidation", metav1.FieldValidationStrict))
}

func (w *worker) deleteRun(ctx context.Context, r *run, live *liveRun) error {
	propagation := metav1.DeletePropagationBackground
	if phase, _ := r.outcome(live); phase == runStarted && r.is(kindJob) {
		// Its name stays taken until its pods are gone, so two runs never overlap.
		propagation = metav1.DeletePropagationForeground
	}
	err := w.endpoint(r.item).Delete(ctx, r.ref.Name, metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &live.UID}, PropagationPolicy: &propagation,
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// tidy deletes what a run that is on record has left, if remove is set, and else gives a Job its time to live.
func (w *worker) tidy(ctx context.Context, r *run, remove bool) (done bool) {
	var wanted liveRun
	if r.is(kindJob) {
		_ = json.Unmarshal(r.body, &wanted) // The apiserver has accepted it.
	}
	if remove = remove && !r.lasting; !remove && wanted.Spec.TTL == nil {
		return true
	}
	if w.stopped(ctx) || time.Now().Before(r.retry.retryAt) || !w.locate(ctx, r.item) {
		return false
	}
	live, err := w.readRun(ctx, r)
	switch {
	case live == nil || err != nil || live.Annotations[runAnnotation] != r.id:
	case remove:
		err = w.deleteRun(ctx, r, live)
	case live.Spec.TTL == nil:
		// Unlike an apply, this cannot create the Job.
		patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"ttlSecondsAfterFinished":%d}}`, live.UID, *wanted.Spec.TTL)
		_, err = w.endpoint(r.item).Patch(ctx, r.ref.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: conn.FieldManager})
	}
	if err != nil && !apierrors.IsNotFound(err) {
		r.fail(explain(r.ref, err), retryWindow)
		return false
	}
	r.retry = retry{}
	return true
}

// failed describes a run that has, and what to do about it.
func (r *run) failed() string {
	logs := strings.ToLower(r.ref.Kind) + "/" + r.ref.Name
	return fmt.Sprintf("%s: failed (%s); see `kubectl -n %s logs %s`, and delete it to run it again",
		r.live(), r.failure, r.live().Namespace, logs)
}
