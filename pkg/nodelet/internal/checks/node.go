package checks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/host/probe"
	"github.com/eyewall-k8s/eyewall/pkg/internal/quota"
	"github.com/eyewall-k8s/eyewall/pkg/kube"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// firstSync is ample for a new kubelet to look at each of its pods. Until then the apiserver may
	// still show what the old one said, and on Kubernetes 1.33 and 1.34 it begins with "not ready".
	firstSync = 7 * time.Second
	// longestFirstProbe keeps a probe with a period of minutes from using up a gate's time.
	longestFirstProbe = 32 * time.Second
	// firstEviction covers a kubelet's first look at its eviction thresholds, and the next report of its Node.
	firstEviction = 25 * time.Second
)

func (p *prober) lease(ctx context.Context, view *kube.NodeView) error {
	lease, err := view.Lease(ctx)
	if err != nil {
		return fmt.Errorf("the kubelet cannot renew its Lease at %s: %w", p.spec.GetKubelet().GetServer(), err)
	}
	// A Lease looks sound for a while after etcd has filled. Held to it, the change that raises the quota would be undone.
	if p.recording && p.etcdIsFull(ctx) {
		return errors.New("the kubelet cannot renew its Lease while etcd is full")
	}
	return renewed(lease.Spec, p.kubeletStart(), time.Now())
}

// etcdIsFull is false on a host that has no member to ask.
func (p *prober) etcdIsFull(ctx context.Context) bool {
	metrics, found := strings.CutSuffix(staticPod(p.spec, bundle.Etcd).GetProbe().GetUrl(), "/readyz")
	if !found {
		return false
	}
	err := probe.Get(ctx, p.Root, &pb.Endpoint{Url: metrics}, "/health?serializable=true")
	return err != nil && strings.Contains(err.Error(), quota.NoSpace)
}

// renewed needs no synchronised clocks: the kubelet dates its Lease by this host's.
func renewed(lease coordinationv1.LeaseSpec, kubeletStart, now time.Time) error {
	switch {
	case lease.RenewTime == nil || lease.RenewTime.Time.Before(kubeletStart):
		return errors.New("the kubelet has not renewed its Lease since it started")
	case lease.LeaseDurationSeconds != nil && now.Sub(lease.RenewTime.Time) > time.Duration(*lease.LeaseDurationSeconds)*time.Second:
		return errors.New("the kubelet has let its Lease expire")
	}
	return nil
}

func (p *prober) node(ctx context.Context, view *kube.NodeView) error {
	node, err := view.Node(ctx)
	if err != nil {
		return fmt.Errorf("read the Node: %w", err)
	}
	if p.recording {
		p.baseline.Conditions = goodConditions(node)
		return nil
	}
	if err := nodeHolds(node, p.baseline.GetConditions(), len(p.baseline.GetReadyPods())); err != nil {
		return err
	}
	if p.waitsForEviction && time.Since(p.kubeletStart()) < firstEviction {
		return errors.New("the kubelet has yet to try its eviction thresholds")
	}
	return nil
}

// wanted holds the conditions that the kubelet reports, and what each should be.
var wanted = map[corev1.NodeConditionType]corev1.ConditionStatus{
	corev1.NodeReady:          corev1.ConditionTrue,
	corev1.NodeMemoryPressure: corev1.ConditionFalse,
	corev1.NodeDiskPressure:   corev1.ConditionFalse,
	corev1.NodePIDPressure:    corev1.ConditionFalse,
}

func goodConditions(node *corev1.Node) (good []string) {
	for _, condition := range node.Status.Conditions {
		if condition.Status == wanted[condition.Type] {
			good = append(good, string(condition.Type))
		}
	}
	return good
}

// nodeHolds returns nil if the conditions that were good still are, and the Node has room for its pods.
func nodeHolds(node *corev1.Node, good []string, pods int) error {
	for _, condition := range node.Status.Conditions {
		switch {
		case !slices.Contains(good, string(condition.Type)):
		case condition.Status != wanted[condition.Type]:
			return fmt.Errorf("its Node's condition %s has turned %s: %s", condition.Type, condition.Status, condition.Message)
		}
	}
	if room, stated := node.Status.Allocatable[corev1.ResourcePods]; stated && room.Value() < int64(pods) {
		return fmt.Errorf("its Node has room for %d pods, and ran %d: %w", room.Value(), pods, errFinal)
	}
	return nil
}

func (p *prober) pods(ctx context.Context, view *kube.NodeView) error {
	start := p.kubeletStart()
	if !p.recording && start.Before(p.baseline.GetTime().AsTime()) {
		// The same kubelet runs on, so a pod that is not ready has reasons of its own.
		return nil
	}
	pods, err := view.Pods(ctx)
	if err != nil {
		return fmt.Errorf("list the host's pods: %w", err)
	}
	if p.recording {
		p.baseline.ReadyPods = readyPods(pods)
		return nil
	}
	if len(p.baseline.GetReadyPods()) > 0 && time.Since(start) < p.firstReports(pods) {
		p.readyAgain = nil
		return errors.New("the kubelet has yet to report on its pods")
	}
	if p.readyAgain == nil {
		p.readyAgain = map[string]bool{}
	}
	for _, uid := range readyPods(pods) {
		p.readyAgain[uid] = true
	}
	return podsReturned(pods, p.baseline.GetReadyPods(), p.readyAgain)
}

// firstReports is how long a new kubelet's pods may yet turn "not ready". A host that is being adopted often has all the pods
// of a Service but one, so it waits for each pod's first probe, which comes at any time in the probe's period.
func (p *prober) firstReports(pods []corev1.Pod) time.Duration {
	wait := firstSync
	if p.spec.GetAdoption() == nil {
		return wait
	}
	for _, pod := range pods {
		for _, container := range pod.Spec.Containers {
			if probe := container.ReadinessProbe; probe != nil && pod.Annotations[corev1.MirrorPodAnnotationKey] == "" {
				wait = max(wait, min(time.Duration(probe.PeriodSeconds+2)*time.Second, longestFirstProbe))
			}
		}
	}
	return wait
}

// readyPods leaves out static pods, which nodelet judges itself.
func readyPods(pods []corev1.Pod) (uids []string) {
	isReady := func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue }
	for _, pod := range pods {
		if pod.Annotations[corev1.MirrorPodAnnotationKey] == "" && slices.ContainsFunc(pod.Status.Conditions, isReady) {
			uids = append(uids, string(pod.UID))
		}
	}
	return uids
}

// ownEnds are the reasons of a failed pod that no setting of the kubelet causes. Any other is an eviction or a refusal.
var ownEnds = []string{"", "DeadlineExceeded", "Terminated", "NodeShutdown"}

// podsReturned returns nil if each pod that was ready has been so again, or has ended as pods do.
func podsReturned(pods []corev1.Pod, wereReady []string, readyAgain map[string]bool) (waiting error) {
	for _, pod := range pods {
		name := pod.Namespace + "/" + pod.Name
		switch {
		case !slices.Contains(wereReady, string(pod.UID)), pod.DeletionTimestamp != nil:
		case pod.Status.Phase == corev1.PodFailed && !slices.Contains(ownEnds, pod.Status.Reason):
			return fmt.Errorf("the kubelet has ended the pod %s (%s: %s): %w", name, pod.Status.Reason, pod.Status.Message, errFinal)
		case pod.Status.Phase == corev1.PodFailed, pod.Status.Phase == corev1.PodSucceeded, readyAgain[string(pod.UID)]:
		case waiting == nil:
			waiting = fmt.Errorf("the pod %s has not been ready since the kubelet restarted", name)
		}
	}
	return waiting
}
