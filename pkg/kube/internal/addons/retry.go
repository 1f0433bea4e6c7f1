package addons

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/inventory"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/loop"
)

// How long a refusal may last before its addon counts as failed.
const (
	// retryWindow lets a denial pass that rests on objects which are being applied.
	retryWindow = 10 * time.Second
	// briefRetryWindow is for an invalid object that a write already under way can make valid.
	briefRetryWindow = 3 * time.Second
	// retryForever is for obstacles that are no fault of the addon.
	retryForever = time.Duration(math.MaxInt64)
	// retryPatiently is for what has yet to start or to be made. The limit is the rollout's timeout, which the leader keeps.
	retryPatiently = retryForever - 1
)

// retryLimit bounds the wait after someone has removed an obstacle that no watch of ours shows.
const retryLimit = 15 * time.Second

// retry is the state of a run of failures. The zero value means none.
type retry struct {
	err     error
	since   time.Time
	retryAt time.Time
	// excused is how much of the run went by in patient waiting, which counts against no window.
	excused time.Duration
	patient bool
	// failed stays set until a success, so that the state does not flap between kinds of error.
	failed bool
}

func (r *retry) note(now time.Time, err error, window time.Duration) {
	if r.err == nil {
		r.since = now
	}
	lasted := now.Sub(r.since)
	if r.patient {
		r.excused = lasted
	}
	if r.patient = window == retryPatiently; r.patient {
		// By the words "waits for", the leader tells this from an addon that is about to be applied.
		err = fmt.Errorf("%w; Eyewall waits for that to change", err)
	}
	r.err, r.failed = err, r.failed || lasted-r.excused >= window
	r.retryAt = now.Add(loop.Backoff(lasted, retryLimit))
}

// retryWindowFor returns how long the apiserver may refuse o in this way.
func (p *plan) retryWindowFor(o *object, refusal error) time.Duration {
	switch {
	case p.mayPass(o, refusal) && !bookkeeping(o.addon):
		return retryPatiently
	case !invalid(refusal):
		return retryWindow
	case p.customGroups[o.kind.Group], o.is(kindService), !malformed(refusal):
		// A new schema or admission policy takes a moment to come into force, and a removed Service to free its address.
		return briefRetryWindow
	}
	return 0
}

// invalid reports whether the refusal is about the object itself, so that a retry cannot help.
func invalid(err error) bool {
	// These two have no reason of their own: a webhook's denial looks like a bad request, though it
	// can depend on other objects, and an unknown or mistyped field looks like a server error.
	if strings.Contains(err.Error(), "admission webhook") {
		return false
	}
	if strings.Contains(err.Error(), "failed to create typed patch object") {
		return true
	}
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err)
}

// saysImmutable catches what a dry-run create cannot, such as a Service whose own node port is in the way.
func saysImmutable(refusal error) bool {
	return slices.ContainsFunc(causes(refusal), func(cause metav1.StatusCause) bool {
		return strings.Contains(cause.Message, "field is immutable") || strings.Contains(cause.Message, "may not change once set")
	})
}

// explain returns an error that is safe to report. The apiserver and its webhooks quote values in
// their refusals, so for a Secret only the reason and the fields are passed on.
func explain(ref inventory.Ref, err error) error {
	var refusal apierrors.APIStatus
	if !errors.As(err, &refusal) {
		return err
	}
	status := refusal.Status()
	if namespace := missingNamespace(err); namespace != "" {
		return fmt.Errorf("namespace %s does not exist; add it to an addon", namespace)
	}
	if ref.GroupKind().String() != kindSecret {
		return err
	}
	if silent := silentWebhook.FindString(status.Message); silent != "" {
		return errors.New(silent)
	}
	reason := cmp.Or(string(status.Reason), http.StatusText(int(status.Code)))
	if invalid(err) {
		reason = "invalid"
	}
	return fmt.Errorf("refused as %s%s; the details could quote the Secret, so see them with kubectl apply --server-side --dry-run=server",
		reason, fields(err))
}

func explainImmutable(refusal error) error {
	return fmt.Errorf("an immutable field has changed%s; undo the change, or delete the object and Eyewall makes it again", fields(refusal))
}

// fields returns the fields that a refusal names, in brackets, or nothing.
func fields(refusal error) string {
	var names []string
	for _, cause := range causes(refusal) {
		if cause.Field != "" && !slices.Contains(names, cause.Field) {
			names = append(names, cause.Field)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return " (" + strings.Join(names, ", ") + ")"
}

func causes(err error) []metav1.StatusCause {
	var refusal apierrors.APIStatus
	if errors.As(err, &refusal) && refusal.Status().Details != nil {
		return refusal.Status().Details.Causes
	}
	return nil
}
