package plan

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/internal/nodename"
	"github.com/eyewall-k8s/eyewall/pkg/operation"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Running is what a cluster that is to be adopted says of itself, just before.
type Running struct {
	Nodes     []corev1.Node
	Endpoints []discoveryv1.EndpointSlice
	PeerURLs  []string
	// NodesErr and PeersErr say why Kubernetes or etcd gave no list.
	NodesErr, PeersErr error
	Etcd               *pb.EtcdStatus
	// APIServers holds the version of each controller's, which is empty if it does not answer.
	APIServers map[string]string
	// WithoutVote names the controllers that have none in raft yet.
	WithoutVote []string
}

// findings holds the hosts of which each sentence is true.
type findings map[[2]string][]string

// add takes what comes before the names, and what comes after.
func (f findings) add(before, name, after string) {
	f[[2]string{before, after}] = append(f[[2]string{before, after}], name)
}

func (f findings) lines() (lines []string) {
	for sentence, names := range f {
		lines = append(lines, sentence[0]+nodename.Some(names)+sentence[1])
	}
	slices.Sort(lines)
	return lines
}

// adoptionCheck gathers a plan's three lists.
type adoptionCheck struct {
	survey                          *health.Survey
	cluster                         *config.Cluster
	obstacles, awaited, differences findings
}

// Adoption says what stands in the way of taking over a cluster that Eyewall watches, and what its hosts would lose.
func Adoption(survey *health.Survey, running Running) (*pb.AdoptionPlan, error) {
	s := survey.State
	c, err := survey.Resolver.Newest(s)
	if err != nil {
		return nil, err
	}
	check := adoptionCheck{survey, c, findings{}, findings{}, findings{}}
	check.nodes(running)
	check.etcd(running)
	check.versions(running)
	check.authorities()
	check.services(running.Endpoints)
	for i := range survey.Nodes {
		if err := check.host(&survey.Nodes[i]); err != nil {
			return nil, err
		}
	}
	// A second voter waits out a probation, and adds no safety.
	if len(s.Controllers()) > 2 {
		for _, name := range running.WithoutVote {
			check.awaited.add("controlplane-d on ", name, " has no vote yet; check that `controlplane-d run` is running there")
		}
	}
	p := AdoptionOutline(s)
	p.Obstacles, p.Awaited, p.Differences = check.obstacles.lines(), check.awaited.lines(), check.differences.lines()
	for _, phase := range operation.Adoption(s, c.Rollout).GetPhases() {
		p.Phases = append(p.Phases, phase.GetName())
	}
	return p, nil
}

// AdoptionOutline returns the part of the plan that holds at any time.
func AdoptionOutline(s state.State) *pb.AdoptionPlan {
	p := &pb.AdoptionPlan{
		Cluster: s.GetClusterName(), Tool: s.GetAdoption().GetTool(), Workers: uint32(s.NodeCount() - len(s.Controllers())),
		Done: s.GetTarget().GetStage() == pb.AdoptionStage_ADOPTION_STAGE_DONE,
	}
	for _, node := range s.Controllers() {
		p.Controllers = append(p.Controllers, node.GetName())
	}
	return p
}

// nodes holds the enrolled hosts and the Nodes to each other.
func (a adoptionCheck) nodes(running Running) {
	s := a.survey.State
	if running.NodesErr != nil {
		a.awaited.add("the apiserver on ", s.GetApplier(), " does not list the Nodes: "+running.NodesErr.Error())
		return
	}
	known := map[string]bool{}
	for _, node := range running.Nodes {
		record := s.Node(node.Name)
		known[node.Name] = true
		internal := func(address corev1.NodeAddress) bool {
			return address.Type == corev1.NodeInternalIP && slices.Contains(record.GetAddresses(), address.Address)
		}
		ready := func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		}
		switch {
		case record == nil && s.GetAdoption().GetHosts()[node.Name].GetRole() == pb.NodeRole_NODE_ROLE_CONTROLLER:
			a.obstacles.add("Eyewall is not on the controller ", node.Name, "; run `controlplane-d join --adopt` there, and start both daemons")
		case record == nil:
			a.obstacles.add("Eyewall is not on ", node.Name,
				"; run `nodelet join --adopt` there and start nodelet, or `kubectl delete node` if the host is gone")
		case !slices.ContainsFunc(node.Status.Addresses, internal):
			a.obstacles.add("the Node ", node.Name, " has another address than it enrolled with; "+
				"run `ctl node remove` and `nodelet reset`, and join again with --address")
		case !sameMinor(node.Status.NodeInfo.KubeletVersion, a.cluster.KubernetesVersion):
			a.obstacles.add("the kubelet of ", node.Name, fmt.Sprintf(" is %s, and the cluster file has %s; bring it there with %s first",
				node.Status.NodeInfo.KubeletVersion, a.cluster.KubernetesVersion, s.GetAdoption().GetTool()))
		case !slices.ContainsFunc(node.Status.Conditions, ready):
			a.awaited.add("Kubernetes does not have ", node.Name, " as Ready; mend that first")
		}
	}
	for _, node := range s.SortedNodes() {
		if name := node.GetName(); !known[name] {
			a.obstacles.add("Kubernetes has no Node for ", name, "; run `ctl node remove`, and if its Node has another name, join again with --name")
		}
	}
}

// startOver is the way out when the cluster is no longer the one that was read.
const startOver = "run `nodelet reset` on every host and begin again"

// versions finds an upgrade that the old tool has made since the cluster was read. Our older programs would open newer data.
func (a adoptionCheck) versions(running Running) {
	differs := func(program, name, runs, stated string) {
		if !sameMinor(runs, stated) {
			a.obstacles.add(program+" on ", name, " is "+runs+", and the cluster file has "+stated+"; "+startOver)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(running.APIServers)) {
		if runs := running.APIServers[name]; runs == "" {
			a.awaited.add("the apiserver on ", name, " does not tell its version")
		} else {
			differs("the apiserver", name, runs, a.cluster.KubernetesVersion)
		}
	}
	for _, member := range running.Etcd.GetMembers() {
		if member.GetError() == "" {
			differs("etcd", member.GetName(), member.GetVersion(), a.cluster.EtcdRelease().String())
		}
	}
}

// steadyReadiness is the first minor whose kubelet keeps its pods ready across a restart.
const steadyReadiness = 35

// services names those that a restart of one kubelet can leave with no endpoint, as kubeadm's DNS often is.
func (a adoptionCheck) services(endpoints []discoveryv1.EndpointSlice) {
	if a.cluster.Minor() >= steadyReadiness {
		return
	}
	hosts := map[string][]string{}
	for _, slice := range endpoints {
		service := slice.Namespace + "/" + slice.Labels[discoveryv1.LabelServiceName]
		for _, endpoint := range slice.Endpoints {
			ready := endpoint.Conditions.Ready == nil || *endpoint.Conditions.Ready
			if ready && endpoint.NodeName != nil && !slices.Contains(hosts[service], *endpoint.NodeName) {
				hosts[service] = append(hosts[service], *endpoint.NodeName)
			}
		}
	}
	// The cluster's own come first, since the list is cut short.
	services := slices.Sorted(maps.Keys(hosts))
	own := func(service string) bool { return strings.HasPrefix(service, "kube-system/") }
	for _, first := range []bool{true, false} {
		for _, service := range services {
			if len(hosts[service]) == 1 && own(service) == first {
				a.differences.add("all the pods of the Service ", service, " are on one host. Before Kubernetes 1.35, a kubelet that restarts "+
					"reports pods with a readiness probe as not ready for a few seconds; spread them first, as `kubectl rollout restart` often does")
			}
		}
	}
}

// authorityMargin is ample for an adoption, after which an authority that is near its end is rotated at once.
const authorityMargin = time.Hour

func (a adoptionCheck) authorities() {
	for _, name := range []string{state.KubernetesCA, state.EtcdCA, state.AggregationCA} {
		if end, err := desired.Expiry(a.survey.State, name); err == nil && end.Sub(a.survey.Now) < authorityMargin {
			a.obstacles.add("the CA ", name, " ends at "+end.UTC().Format(time.RFC3339)+"; renew it with the old tool, "+startOver)
		}
	}
}

func sameMinor(a, b string) bool {
	x, errA := version.ParseGeneric(a)
	y, errB := version.ParseGeneric(b)
	return errA == nil && errB == nil && x.Major() == y.Major() && x.Minor() == y.Minor()
}

// etcd requires the members that were read at first. Quorum is counted from the controllers, so each member needs one.
func (a adoptionCheck) etcd(running Running) {
	s := a.survey.State
	for _, member := range running.Etcd.GetMembers() {
		if member.GetError() != "" {
			a.awaited.add("etcd on ", member.GetName(), " does not answer: "+member.GetError())
		}
	}
	for _, alarm := range running.Etcd.GetAlarms() {
		a.obstacles.add("etcd has the alarm ", alarm.GetKind(), "; mend its cause, and clear it with etcdctl")
	}
	if running.PeersErr != nil {
		a.awaited.add("etcd on ", s.GetApplier(), " does not list its members: "+running.PeersErr.Error())
		return
	}
	known := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(s.GetAdoption().GetHosts())) {
		url := s.GetAdoption().GetHosts()[name].GetEtcdPeerUrl()
		listed, enrolled := slices.Contains(running.PeerURLs, url), s.Node(name) != nil
		switch known[url] = true; {
		case url != "" && enrolled && !listed:
			a.obstacles.add("etcd has no member on ", name, "; if that is no controller any more, run `ctl node remove`")
		case listed && !enrolled:
			a.obstacles.add("Eyewall is not on the controller ", name, "; run `controlplane-d join --adopt` there, and start both daemons")
		}
	}
	for _, url := range running.PeerURLs {
		if !known[url] {
			a.obstacles.add("etcd has a member at ", url, " that it did not have when `controlplane-d adopt` read the cluster; "+
				"remove it, or "+startOver)
		}
	}
}

// host takes in what only a host itself can see.
func (a adoptionCheck) host(node *health.Node) error {
	s, name, seen := a.survey.State, node.Record.GetName(), node.Report.GetAdoption()
	if problem := node.Problem; problem != nil {
		a.awaited.add(problem.GetComponent()+" on ", name, ": "+problem.GetMessage())
	}
	if !node.Applied {
		return nil
	}
	for _, obstacle := range seen.GetObstacles() {
		a.obstacles.add("on ", name, ", "+obstacle)
	}
	if node.Record.GetController() != nil {
		for path, digest := range s.GetAdoption().GetFileDigests() {
			switch {
			case seen.GetFileDigests()[path] == digest:
			case slices.Contains(s.GetAdoption().GetKeyFiles(), path):
				a.obstacles.add(path+" on ", name, " is not the file that `controlplane-d adopt` read, and it holds keys; make it the same "+
					"on every controller, or if it has changed on all, "+startOver)
			default:
				a.differences.add(path+" on ", name, " is not the file that `controlplane-d adopt` read; the cluster file's copy takes its place")
			}
		}
	}
	spec, err := a.survey.Resolver.OnceAdopted(s, node.Record)
	for _, flag := range lostFlags(seen.GetKubeletArgs(), spec.GetKubelet()) {
		a.differences.add("the kubelet on ", name,
			" has a --"+flag+" that the cluster file lacks; to keep it, add it to a pool's kubelet.extraArgs")
	}
	return err
}

// replacedFlags are those of an old kubelet that nodelet sets in its own way, or that no longer have an effect.
var replacedFlags = []string{
	"config", "kubeconfig", "bootstrap-kubeconfig", "hostname-override", "node-ip", "node-labels", "register-with-taints",
	"container-runtime-endpoint", "pod-infra-container-image", "pod-manifest-path",
}

// lostFlags returns the names of the flags that the new kubelet has neither as they are, nor as a field of its config.
// The fields were read from the running kubelets, so they have the flags' values.
func lostFlags(old []string, kubelet *pb.Kubelet) (names []string) {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(kubelet.GetConfig(), &fields) // The renderer wrote it.
	for _, arg := range old {
		name, value, _ := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		name = strings.ReplaceAll(name, "_", "-")
		isField := func(field string) bool { return strings.EqualFold(field, strings.ReplaceAll(name, "-", "")) }
		if !slices.Contains(replacedFlags, name) && !slices.Contains(kubelet.GetArgs(), "--"+name+"="+value) &&
			!slices.ContainsFunc(slices.Collect(maps.Keys(fields)), isField) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
