package addons

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/utils/ptr"

	"github.com/eyewall-k8s/eyewall/pkg/internal/predecessor"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/inventory"
)

// obstacle says why taking an object over would cut traffic, and what to do.
type obstacle string

func (o obstacle) Error() string { return string(o) }

func obstaclef(format string, args ...any) error { return obstacle(fmt.Sprintf(format, args...)) }

// succession compares another tool's objects with those that are to take their place. It only reads.
type succession struct {
	client *conn.Client
	plan   *plan
}

// review names what would change. Its error is an obstacle if the object must stay as it is.
func (s succession) review(ctx context.Context, o *object, live *unstructured.Unstructured) (changes []string, err error) {
	switch {
	case o.is(kindService):
		was, now, err := bothAs[corev1.Service](live, o)
		if err != nil {
			return nil, err
		}
		if !labels.SelectorFromSet(now.Spec.Selector).Matches(labels.Set(was.Spec.Selector)) {
			return nil, obstaclef("it selects the pods %q, and Eyewall's would select %q; leave the component disabled, or change that first",
				labels.Set(was.Spec.Selector), labels.Set(now.Spec.Selector))
		}
		if was.Spec.ClusterIP != now.Spec.ClusterIP {
			return nil, obstaclef("it has the address %s, which cannot change, and Eyewall's needs %s; leave the component disabled",
				was.Spec.ClusterIP, now.Spec.ClusterIP)
		}
	case o.is(kindDeployment):
		return s.reviewDNS(ctx, o, live)
	case o.is(kindDaemonSet):
		return s.reviewProxy(ctx, o, live)
	}
	return nil, nil
}

func bothAs[T any](live *unstructured.Unstructured, o *object) (was, now *T, err error) {
	was, now = new(T), new(T)
	return was, now, errors.Join(runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, was), json.Unmarshal(o.body, now))
}

func checkSelector(was, now *metav1.LabelSelector) error {
	if equality.Semantic.DeepEqual(was, now) {
		return nil
	}
	return obstaclef("its selector, which cannot change, is %q where the tool that made the cluster writes %q; "+
		"leave the component to what installed it", metav1.FormatLabelSelector(was), metav1.FormatLabelSelector(now))
}

func (s succession) reviewDNS(ctx context.Context, o *object, live *unstructured.Unstructured) ([]string, error) {
	was, now, err := bothAs[appsv1.Deployment](live, o)
	if err != nil {
		return nil, err
	}
	if err := checkSelector(was.Spec.Selector, now.Spec.Selector); err != nil {
		return nil, err
	}
	old, next, err := s.files(ctx, o, &was.Spec.Template, &now.Spec.Template)
	changes := predecessor.CorefileChanges(old, next)
	if before, after := ptr.Deref(was.Spec.Replicas, 1), ptr.Deref(now.Spec.Replicas, 1); before != after {
		changes = append(changes, fmt.Sprintf("the replicas go from %d to %d", before, after))
	}
	return append(changes, predecessor.PodChanges(&was.Spec.Template.Spec, &now.Spec.Template.Spec)...), err
}

func (s succession) reviewProxy(ctx context.Context, o *object, live *unstructured.Unstructured) ([]string, error) {
	was, now, err := bothAs[appsv1.DaemonSet](live, o)
	if err != nil {
		return nil, err
	}
	if err := checkSelector(was.Spec.Selector, now.Spec.Selector); err != nil {
		return nil, err
	}
	oldFile, nextFile, err := s.files(ctx, o, &was.Spec.Template, &now.Spec.Template)
	if err != nil {
		return nil, err
	}
	oldPod, nextPod := &was.Spec.Template.Spec, &now.Spec.Template.Spec
	old, next := predecessor.ReadProxy(oldPod, oldFile), predecessor.ReadProxy(nextPod, nextFile)
	if old.Mode != next.Mode {
		return nil, obstaclef("it runs in the mode %.20s, and a change to %s would cut connections; "+
			"set components.kubeProxy.mode to %.20[1]s, and change the mode afterwards if you want to", old.Mode, next.Mode)
	}
	changes := append(old.Changes(next), predecessor.PodChanges(oldPod, nextPod)...)
	if slices.ContainsFunc(oldPod.Tolerations, func(t corev1.Toleration) bool { return t.Key == "" }) {
		changes = append(changes, "it stops tolerating every taint; list in daemonSetTolerations those that new Nodes come with")
	}
	return changes, s.checkTaints(ctx, oldPod, nextPod)
}

// checkTaints refuses to leave a Node without kube-proxy.
func (s succession) checkTaints(ctx context.Context, old, next *corev1.PodSpec) error {
	var all corev1.NodeList
	if err := s.client.Core.Get().Resource("nodes").Param("resourceVersion", "0").Do(ctx).Into(&all); err != nil {
		return err
	}
	lost := map[string]string{}
	for i := range all.Items {
		node := &all.Items[i]
		if len(untolerated(old, node)) == 0 && labels.SelectorFromSet(old.NodeSelector).Matches(labels.Set(node.Labels)) {
			for _, key := range untolerated(next, node) {
				lost[key] = node.Name
			}
		}
	}
	keys := slices.Sorted(maps.Keys(lost))
	if len(keys) == 0 {
		return nil
	}
	return obstaclef("the Node %s would be left without it, because of a taint; add %s to daemonSetTolerations",
		lost[keys[0]], strings.Join(keys, ", "))
}

// untolerated returns the keys of the taints that keep a daemon's pod off a Node, apart from Kubernetes' own, which pass.
func untolerated(pod *corev1.PodSpec, node *corev1.Node) (keys []string) {
	for _, taint := range node.Spec.Taints {
		tolerates := func(t corev1.Toleration) bool {
			return (t.Key == "" || t.Key == taint.Key) && (t.Effect == "" || t.Effect == taint.Effect) &&
				(t.Operator == corev1.TolerationOpExists || t.Value == taint.Value)
		}
		passing := strings.HasPrefix(taint.Key, "node.kubernetes.io/") || strings.HasSuffix(taint.Key, "ClusterAutoscaler")
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && !passing && !slices.ContainsFunc(pod.Tolerations, tolerates) {
			keys = append(keys, taint.Key)
		}
	}
	return keys
}

// files returns the configuration of the running pods, and that of the next ones. Each is empty if it has no known source.
func (s succession) files(ctx context.Context, o *object, was, now *corev1.PodTemplateSpec) (old, next string, err error) {
	from, to := predecessor.SourceOf(&was.Spec), predecessor.SourceOf(&now.Spec)
	old, next = was.Annotations[from.Annotation], now.Annotations[to.Annotation]
	if from.ConfigMap != "" {
		var stored corev1.ConfigMap
		err := s.client.Core.Get().Namespace(o.ref.Namespace).Resource("configmaps").Name(from.ConfigMap).Do(ctx).Into(&stored)
		if err != nil && !apierrors.IsNotFound(err) {
			return "", "", err
		}
		old = stored.Data[from.Key]
	}
	ref := inventory.Ref{Kind: "ConfigMap", Namespace: o.ref.Namespace, Name: to.ConfigMap}
	if settings := s.plan.owner(ref, conn.Resource{Namespaced: true}); settings != nil {
		var wanted corev1.ConfigMap
		err = json.Unmarshal(settings.body, &wanted)
		next = wanted.Data[to.Key]
	}
	return old, next, err
}

// tryTakeover is try for an object that takes the place of another tool's. It returns false for any other.
func (d *dryRun) tryTakeover(ctx context.Context, o *object, resource conn.Resource) (_ outcome, tried bool) {
	live, err := readWhole(ctx, d.client, resource, o.ref)
	if err != nil {
		return unanswered(ctx, o, err), true
	}
	if live == nil || !foreign(live) {
		return outcome{}, false
	}
	changes, err := succession{d.client, d.plan}.review(ctx, o, live)
	if _, refused := errors.AsType[obstacle](err); refused {
		return outcome{reason: conn.Bounded(err.Error()), certain: true}, true
	}
	if err != nil {
		return unanswered(ctx, o, err), true
	}
	if stageOf(o.kind.GroupKind()) != stageWorkloads {
		return outcome{}, false
	}
	// Its whole spec is replaced, so it is tried as a new one.
	switch err := d.create(ctx, o, resource, live.GetNamespace()); {
	case err == nil, apierrors.IsAlreadyExists(err):
		return outcome{replaced: changes}, true
	case malformed(err):
		return outcome{reason: describe(o, err), certain: true}, true
	default:
		return outcome{reason: unanswered(ctx, o, err).reason, replaced: changes}, true
	}
}
