package nodelet

import (
	"cmp"
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/host/cri"
	"github.com/eyewall-k8s/eyewall/pkg/host/preflight"
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
	"github.com/eyewall-k8s/eyewall/pkg/kube"
	"github.com/eyewall-k8s/eyewall/pkg/nodelet/internal/takeover"
)

// ownNodeTimeout bounds a read whose answer is only a default.
const ownNodeTimeout = 10 * time.Second

// RunningNode returns the name and the addresses, as IP or IP,IP, under which the kubelet that another tool set up is known to
// Kubernetes. Each is empty if it cannot be told. It changes nothing.
func RunningNode(ctx context.Context, host Host) (name, addresses string) {
	// A join that is repeated must say what the first did.
	if credentials, self, err := host.credentials(); err == nil {
		return self.Name, strings.Join(credentials.Addresses, ",")
	}
	kubeconfig := takeover.KubeconfigOf(takeover.ToolOf(host.Root))
	id, err := takeover.ReadIdentity(host.Root, kubeconfig)
	if err != nil {
		return "", ""
	}
	if !host.whole() {
		return id.Name(), ""
	}
	if found := internalAddresses(ctx, host.Root, kubeconfig, id.Name()); len(found) > 0 {
		return id.Name(), strings.Join(found, ",")
	}
	if kubelet := takeover.FindKubelet(); kubelet != nil {
		if given := parseAddresses(strings.Split(kubelet.Flag("node-ip"), ",")); len(given) > 0 && !given[0].IsUnspecified() {
			return id.Name(), kubelet.Flag("node-ip")
		}
	}
	return id.Name(), ""
}

// internalAddresses returns the first that a Node has of each family.
func internalAddresses(ctx context.Context, root, kubeconfig, name string) (found []string) {
	view, err := kube.OpenNodeViewWith(root, kubeconfig, name, "")
	if err != nil {
		return nil
	}
	defer view.Close()
	ctx, cancel := context.WithTimeout(ctx, ownNodeTimeout)
	defer cancel()
	node, _ := view.Node(ctx) // One that cannot be read has no addresses.
	seen := map[bool]bool{}
	for _, address := range node.Status.Addresses {
		if is6 := strings.Contains(address.Address, ":"); address.Type == corev1.NodeInternalIP && !seen[is6] {
			found, seen[is6] = append(found, address.Address), true
		}
	}
	return found
}

// GoesBackTo names the tool that keeps or regains the host if it leaves Eyewall now, or returns "".
func GoesBackTo(host Host) string {
	_, self, _ := host.credentials() // One that is not enrolled has passed no point of no return.
	if host.canGoBack(self.ID) {
		return host.markedTool()
	}
	return ""
}

// PreflightAdoption checks a host that another tool runs, with no server.
func PreflightAdoption(ctx context.Context, host Host, controller bool) []preflight.Result {
	name, addresses := RunningNode(ctx, host)
	options := host.preflightOptions(nil, parseAddresses(strings.Split(addresses, ",")))
	options.Adopting = true
	return append(preflight.Run(ctx, options), host.adoptionChecks(ctx, name, controller)...)
}

// mark records, for a new enrolment, whether another tool runs the host.
func (h Host) mark(adopt bool) error {
	if !adopt {
		return h.unmark()
	}
	return h.keepPrivate(adoptingPath, []byte(cmp.Or(takeover.ToolOf(h.Root), adoption.Kubeadm)+"\n"))
}

// adoptionChecks says what stands in the way of taking a host over.
func (h Host) adoptionChecks(ctx context.Context, name string, controller bool) (results []preflight.Result) {
	const check = "adoption"
	tool := cmp.Or(h.markedTool(), takeover.ToolOf(h.Root))
	if tool == "" {
		return []preflight.Result{{
			Name: check, Level: preflight.Failure, Detail: "neither kubeadm nor Typhoon has left a kubeconfig in " + bundle.KubernetesDir,
			Fix: "leave out --adopt; a new host can join once the cluster is adopted",
		}}
	}
	if t, err := takeover.Open(h.Root, nil, nil); !h.whole() || err == nil && t.HasKubelet() && h.markedTool() != "" {
		return nil
	}
	survey := takeover.Survey{Root: h.Root, Tool: tool, Name: name, Controller: controller, Kubelet: takeover.FindKubelet()}
	if runtime, err := cri.Dial(ctx, h.Root, h.CRISocket); err == nil {
		survey.RuntimeEndpoint = runtime.Endpoint()
		_ = runtime.Close()
	}
	for _, obstacle := range survey.Obstacles(ctx) {
		cut := strings.LastIndex(obstacle, "; ")
		results = append(results, preflight.Result{Name: check, Level: preflight.Failure, Detail: obstacle[:cut], Fix: obstacle[cut+2:]})
	}
	if len(results) == 0 {
		return []preflight.Result{{Name: check, Detail: "nothing on this host stands in the way of taking it from " + tool}}
	}
	return results
}
