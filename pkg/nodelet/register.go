package nodelet

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/disk"
	"github.com/eyewall-k8s/eyewall/pkg/host/leftovers"
	"github.com/eyewall-k8s/eyewall/pkg/kube"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// nodeCheck is the pace at which the kubelet reads its Node too. With deletedFor, it brings a Node
	// back within the 40 seconds after which Kubernetes deletes its pods.
	nodeCheck = 10 * time.Second
	// missingCheck is the pace while the Node is missing.
	missingCheck = 2 * time.Second
	// deletedFor lets `nodelet leave`, which deletes the Node first, go on to remove the host.
	deletedFor = 2 * leaveStep
	// unregisteredFor is for a Node that has not been seen at all. Its kubelet may still be starting.
	unregisteredFor = time.Minute
	// maxAbsence is the longest pause between restarts that do not help, as when admission refuses the Node.
	maxAbsence = 10 * time.Minute
	// memberTimeout outlasts the leader's own wait for an apiserver.
	memberTimeout = 10 * time.Second
	// nodeUIDPath names the Node for which the host's pod network was set up.
	nodeUIDPath = stateDir + "/node-uid"
	// renewalRetry spares a kubelet that is stopped for each try.
	renewalRetry = time.Minute
)

// absence decides when a kubelet must start again. Only then does it register its Node.
type absence struct {
	// since is when the Node was first missed, in an unbroken row of looks.
	since time.Time
	seen  bool
	// restarts counts those since it was last seen.
	restarts int
}

// due takes the result of a look at the Node, and how long the kubelet has run.
func (b *absence) due(err error, kubeletAge time.Duration, now time.Time) bool {
	switch {
	case err == nil:
		*b = absence{seen: true}
	case !apierrors.IsNotFound(err):
		b.since = time.Time{}
	case b.since.IsZero():
		b.since = now
	}
	limit := deletedFor
	if !b.seen || b.restarts > 0 {
		limit = min(unregisteredFor<<min(b.restarts, 10), maxAbsence)
	}
	return !b.since.IsZero() && min(now.Sub(b.since), kubeletAge) >= limit
}

// keepRegistered brings back a Node that was deleted while its host is in the cluster.
func (a *agent) keepRegistered(ctx context.Context) error {
	var missing absence
	reader := nodeReader{root: a.Root, name: a.self.Name}
	defer reader.close()
	for pause, told := missingCheck, false; watch.Sleep(ctx, pause); {
		uid, err := reader.uid(ctx, a.machine.started.Get().GetKubelet().GetServer())
		if err == nil && uid != a.machine.nodeUID.Get() {
			a.machine.nodeUID.Set(uid)
		}
		a.machine.obstacle.Set(a.machine.joinObstacle(apierrors.IsNotFound(err)))
		if pause = nodeCheck; apierrors.IsNotFound(err) && missing.restarts <= 1 || !missing.seen && missing.restarts == 0 {
			pause = missingCheck
		}
		if age, _ := a.machine.kubelet.Age(); !missing.due(err, age, time.Now()) {
			told = false
			continue
		}
		// A removal deletes the Node too, and the host may not have heard of it. The leader answers members only.
		asking, cancel := context.WithTimeout(ctx, memberTimeout)
		member, err := a.link.CheckKubelet(asking)
		cancel()
		if member && a.link.State.Get().Err == nil && a.removed() == "" {
			missing.restarts++
			a.machine.mends.add("Node "+a.self.Name, "it was missing; restarted the kubelet to register it. `ctl node remove` removes a host")
			a.machine.kubelet.Restart()
		} else if pause = nodeCheck; !told && ctx.Err() == nil {
			told = true
			a.log.Warn("the host's Node is missing, and stays so until the leader says that the host is still in the cluster", "cause", err)
		}
	}
	return nil
}

// nodeReader keeps its connection for as long as that works. A new one takes up the kubelet's newest credentials.
type nodeReader struct {
	root, name, server string
	view               *kube.NodeView
}

func (r *nodeReader) uid(ctx context.Context, server string) (string, error) {
	if r.view == nil || server != r.server {
		r.close()
		view, err := kube.OpenNodeView(r.root, r.name, server)
		if err != nil {
			return "", err
		}
		r.view, r.server = view, server
	}
	node, err := r.view.Node(ctx)
	if err != nil && !apierrors.IsNotFound(err) {
		r.close()
	}
	return string(node.UID), err
}

func (r *nodeReader) close() {
	if r.view != nil {
		r.view.Close()
		r.view = nil
	}
}

// renewal is the last try at setting the pod network up for another Node.
type renewal struct {
	uid   string
	tried time.Time
	err   error
}

// ensure calls renew until that succeeds for a Node. It does not rely on nodeUIDPath, which a full disk keeps from being written.
func (r *renewal) ensure(uid string, renew func() error) error {
	if r.err == nil && r.uid != uid || r.err != nil && time.Since(r.tried) > renewalRetry {
		r.err = renew()
		r.uid, r.tried = uid, time.Now()
	}
	return r.err
}

// followNode has flannel or Cilium start afresh on a host whose Node has been made anew. They keep their addresses on
// that object, and Kubernetes gives a new one another subnet. It may stop the kubelet, which the caller starts again.
func (m *machine) followNode(ctx context.Context, spec *pb.Spec) error {
	uid := m.nodeUID.Get()
	recorded, _ := os.ReadFile(m.host.path(nodeUIDPath))
	if uid == "" || uid == string(recorded) {
		return nil
	}
	provider := spec.GetRequirements().GetNetworkProvider()
	if len(recorded) > 0 && (provider == string(config.Flannel) || provider == string(config.Cilium)) {
		if err := m.renewal.ensure(uid, func() error { return m.renewNetwork(ctx, provider) }); err != nil {
			return fmt.Errorf("restart the pod network for the host's new Node: %w", err)
		}
	}
	return disk.WritePrivate(m.host.path(nodeUIDPath), []byte(uid))
}

func (m *machine) renewNetwork(ctx context.Context, provider string) error {
	m.kubelet.Stop(ctx)
	// The agent's DaemonSet has the provider's name.
	isAgent := func(namespace, pod string) bool {
		suffix, named := strings.CutPrefix(pod, provider+"-")
		return namespace == metav1.NamespaceSystem && named && !strings.Contains(suffix, "-")
	}
	if err := m.runtime.Get().StopPodNetwork(ctx, isAgent); err != nil {
		return err
	}
	if err := leftovers.Remove(m.host.Root, provider); err != nil {
		return err
	}
	m.mends.add("pod network", "it was set up for a Node that has been deleted; restarted "+provider+" and the pods on it")
	return nil
}
