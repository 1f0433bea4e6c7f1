package addons

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
)

const (
	// establishTimeout covers the five seconds for which each of several apiservers holds back a new CRD.
	establishTimeout = 7 * time.Second
	// establishPoll is short because a single apiserver needs only milliseconds.
	establishPoll = 50 * time.Millisecond
)

// locate finds the item's resource. After a failure it asks again, since the kind may have been redefined.
func (w *worker) locate(ctx context.Context, it *item) bool {
	if it.resource.Empty() {
		it.waitsFor = ""
	}
	resource, known := w.resources[it.kind]
	if !known || it.retry.err != nil {
		var err error
		if resource, err = w.discovery.Resource(ctx, it.kind); err != nil {
			w.unlocated(ctx, it, err)
			return false
		}
		w.resources[it.kind] = resource
	}
	it.resource = resource
	return true
}

// unlocated records that the item's resource was not found. That is to be expected until its dependencies are ready.
func (w *worker) unlocated(ctx context.Context, it *item, err error) {
	if it.resource.Empty() && w.waitsForDependency(it) {
		return
	}
	window := w.plan.retryWindowFor(it.object, err)
	if errors.Is(err, conn.ErrUnknownKind) {
		err = fmt.Errorf("%w in %s; correct the apiVersion or install its CustomResourceDefinition", err, it.kind.GroupVersion())
		// A kind that is served in another version was written for another Kubernetes, or another release of its operator.
		_, nowhere := w.discovery.AnyVersion(ctx, it.kind.GroupKind())
		if w.plan.bringsGroup(it.object) || nowhere != nil && w.plan.mayDefine(it.object) {
			window = retryPatiently
		}
	}
	it.fail(err, window)
}

// establish waits until the apiserver serves the kind that a CRD defines.
func (w *worker) establish(ctx context.Context, it *item) {
	deadline := time.Now().Add(establishTimeout)
	for {
		wait, err := w.established(ctx, it)
		if err == nil {
			it.retry = retry{}
			return
		}
		if !wait || time.Now().After(deadline) || !watch.Sleep(ctx, establishPoll) || w.stopped(ctx) {
			window := retryPatiently
			if !wait {
				window = w.plan.retryWindowFor(it.object, err)
			}
			it.record = record{}
			it.fail(err, window)
			return
		}
	}
}

// established returns why the CRD is not, and whether waiting will help.
func (w *worker) established(ctx context.Context, it *item) (wait bool, err error) {
	body, err := it.resource.At(w.client.Core.Get(), "").Name(it.ref.Name).SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
	if err != nil {
		return false, err
	}
	var crd struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	if err := json.Unmarshal(body, &crd); err != nil {
		return false, err
	}
	err = errors.New("is not established yet")
	for _, condition := range crd.Status.Conditions {
		if condition.Type == "NamesAccepted" && condition.Status == metav1.ConditionFalse {
			return false, fmt.Errorf("its names are not accepted: %s", condition.Message)
		}
		if condition.Type == "Established" && condition.Status == metav1.ConditionTrue {
			err = nil
		}
	}
	return true, err
}
