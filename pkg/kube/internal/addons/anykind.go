package addons

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/eyewall-k8s/eyewall/pkg/internal/delta"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
)

const (
	// recheckUnready catches what no event of the object shows, such as a claim's class arriving, or a read that failed.
	recheckUnready = 5 * time.Second
	// selectedNode is how the scheduler tells a claim that it has a consumer.
	selectedNode = "volume.kubernetes.io/selected-node"
)

// statusKind says whether the objects of a kind can have a status.
type statusKind int

const (
	statusUnasked statusKind = iota
	statusPossible
	statusNone
)

// judgeByStatus renews the verdicts of objects for whose kinds Eyewall has no rules of its own.
func (w *worker) judgeByStatus(ctx context.Context, items []*item) {
	type answer struct {
		status statusKind
		err    error
	}
	answers := map[conn.Resource]answer{}
	var toRead []*item
	for _, it := range items {
		known := answer{status: it.verdict.status}
		if known.status == statusUnasked {
			var asked bool
			if known, asked = answers[it.resource]; !asked {
				known.status, known.err = w.statusOf(ctx, it.resource)
				answers[it.resource] = known
			}
		}
		it.verdict = verdict{status: known.status, expires: time.Now().Add(fullPassInterval)}
		if known.err != nil {
			it.verdict.missing, it.verdict.expires = "cannot read its state: "+known.err.Error(), time.Now().Add(recheckUnready)
		} else if known.status == statusPossible {
			toRead = append(toRead, it)
		}
	}
	inParallel(ctx, w, toRead, func(it *item) {
		missing, err := w.lacks(ctx, it)
		if err != nil {
			missing = "cannot read its state: " + delta.Scrub(it.body, err.Error())
		}
		if missing != "" {
			it.verdict.missing, it.verdict.expires = missing, time.Now().Add(recheckUnready)
		}
	})
}

// statusOf asks whether a resource has a status. That of a custom one need not be a subresource.
func (w *worker) statusOf(ctx context.Context, resource conn.Resource) (statusKind, error) {
	root := "/apis"
	if resource.Group == "" {
		root = "/api"
	}
	var served metav1.APIResourceList
	if err := readJSON(ctx, w.client.Core.Get().AbsPath(root, resource.GroupVersion().String()), &served); err != nil {
		return statusUnasked, err
	}
	if slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == resource.Resource+"/status" }) {
		return statusPossible, nil
	}
	if !strings.Contains(resource.Group, ".") {
		return statusNone, nil
	}
	var crd struct {
		Spec struct {
			Versions []struct {
				Name   string
				Schema struct {
					OpenAPIV3Schema struct {
						Open       bool `json:"x-kubernetes-preserve-unknown-fields"`
						Properties struct{ Status *struct{} }
					}
				}
			}
		}
	}
	definition := w.client.Core.Get().AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", resource.GroupResource().String())
	if err := readJSON(ctx, definition, &crd); err != nil && !apierrors.IsNotFound(err) {
		return statusUnasked, err
	}
	for _, version := range crd.Spec.Versions {
		if fields := version.Schema.OpenAPIV3Schema; version.Name == resource.Version && (fields.Open || fields.Properties.Status != nil) {
			return statusPossible, nil
		}
	}
	return statusNone, nil
}

// lacks says why kstatus does not find an object ready, or returns "".
func (w *worker) lacks(ctx context.Context, it *item) (string, error) {
	var live unstructured.Unstructured
	if err := readJSON(ctx, it.resource.At(w.client.Core.Get(), it.live().Namespace).Name(it.ref.Name), &live); err != nil {
		return "", err
	}
	// kstatus fails on a status that follows other conventions. That says nothing, and must not keep an addon unready for good.
	result, _ := kstatus.Compute(&live)
	if result == nil || result.Status == kstatus.CurrentStatus {
		return "", nil
	}
	if it.is("PersistentVolumeClaim") {
		if idle, err := w.awaitsConsumer(ctx, &live); idle || err != nil {
			return "", err
		}
	}
	missing := "is not ready"
	if result.Status == kstatus.FailedStatus {
		missing = "has failed"
	}
	if len(result.Conditions) > 0 && result.Conditions[0].Reason != "" {
		missing = fmt.Sprintf("%s (%s)", missing, w.quote(it, result.Conditions[0].Reason))
	}
	return missing + ": " + cmp.Or(w.quote(it, result.Message), "it does not say why"), nil
}

// awaitsConsumer reports whether a claim is unbound only because no pod uses it yet. That pod may be waiting for this very addon.
func (w *worker) awaitsConsumer(ctx context.Context, claim *unstructured.Unstructured) (bool, error) {
	field := func(path string) string { return kstatus.GetStringField(claim.Object, path, "") }
	name := field(".spec.storageClassName")
	if field(".status.phase") != "Pending" || name == "" || field(".spec.volumeName") != "" || claim.GetAnnotations()[selectedNode] != "" {
		return false, nil
	}
	var class struct{ VolumeBindingMode string }
	err := readJSON(ctx, w.client.Core.Get().AbsPath("/apis/storage.k8s.io/v1/storageclasses", name), &class)
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return class.VolumeBindingMode == "WaitForFirstConsumer", err
}

// quote makes an operator's words about an object fit to report. It may have read any addon's Secrets.
func (w *worker) quote(it *item, words string) string {
	sources := [][]byte{it.body}
	for _, m := range w.plan.manifests {
		for _, o := range m.objects {
			if o.is(kindSecret) {
				sources = append(sources, o.body)
			}
		}
	}
	return delta.Quote(words, sources...)
}

func readJSON(ctx context.Context, request *rest.Request, into any) error {
	result := request.SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
	// Only Error has the apiserver's own words.
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw()
	return json.Unmarshal(body, into)
}
