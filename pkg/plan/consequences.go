package plan

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/quorum"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	apiOutage = "with fewer than three controllers, the Kubernetes API has an outage during the restart"
	outage    = apiOutage + "; running pods are not affected"
)

// describeConsequences says what users of the cluster will notice.
func describeConsequences(p *pb.Plan, s state.State, live, next *config.Cluster) {
	say := func(format string, args ...any) {
		p.Consequences = append(p.Consequences, fmt.Sprintf(format, args...))
	}
	losses := map[string]string{
		config.CoreDNSSwitch:     "pods will lose DNS until something else serves it",
		config.KubeProxySwitch:   "Services will stop following their endpoints, and kube-proxy's rules stay on the hosts until reboot",
		config.CNISwitch:         "pods will lose their network until another CNI is installed",
		config.AggregationSwitch: "extension API servers, such as metrics-server, will stop working",
	}
	before := live.Switches()
	for _, now := range next.Switches() {
		i := slices.IndexFunc(before, func(old config.Switch) bool { return old.Name == now.Name })
		if i < 0 {
			continue
		}
		was := before[i]
		switch takeover := describeTakeover(s, was, now, losses[now.Name]); {
		case takeover != "":
			say("%s", takeover)
		case was.Enable && !now.Enable && now.Keep:
			say("what Eyewall installed for %s stays, and Eyewall never touches it again", now.Name)
		case was.Enable && !now.Enable && !now.Addon:
			say("%s", losses[now.Name])
		case !was.Enable && was.Keep && now.Enable:
			say("Eyewall takes %s back, and undoes others' changes to the fields that it sets", now.Name)
		case !was.Enable && was.Keep && !now.Keep:
			say("%s was handed over and stays; to remove it, enable it and then disable it", now.Name)
		}
	}

	was, now := live.Components.KubeProxy, next.Components.KubeProxy
	if was.Enable && now.Enable && was.Mode != now.Mode && was.Mode != "nftables" && now.Mode != "nftables" {
		say("kube-proxy's %s rules stay on the hosts until reboot", was.Mode)
	}
	if live.Minor() != next.Minor() {
		say("each node is drained before its kubelet is upgraded, within disruption budgets")
		say("once the first apiserver runs %s there is no going back, and a later failure pauses the upgrade", next.KubernetesVersion)
	}
	p.Consequences = append(p.Consequences, describeLeftBehind(s, live, next)...)
	if !reflect.DeepEqual(live.Registries, next.Registries) {
		say("each host tries the registries that change before it uses them; neither the runtime nor any pod restarts for that")
	}
	if live.Network.MTU != next.Network.MTU {
		say("running pods may keep the old MTU until they are replaced; drain each node afterwards")
	}
	for _, pool := range next.NodePools {
		was, existed := live.Pool(pool.Name)
		for _, taint := range pool.Taints {
			if existed && taint.Effect == "NoExecute" && !slices.Contains(was.Taints, taint) {
				say("pods that do not tolerate %s will be evicted from the pool %s", taint.Key, pool.Name)
				p.Disruptive = true
			}
		}
	}
	restarts := func(component string) bool {
		return slices.ContainsFunc(p.GetHosts(), func(host *pb.HostChange) bool { return slices.Contains(host.GetRestarts(), component) })
	}
	p.Consequences = append(p.Consequences, describeIssuer(s, live, next)...)
	switch {
	case !causesOutage(s, restarts):
	case breaksTokens(s, live, next):
		say(apiOutage)
	default:
		say(outage)
	}
}

const (
	// shownData cuts a list of kept objects. The plan's objects have all of them.
	shownData = 10
	// dataFormat is the first format whose releases all keep data.
	dataFormat = 5
)

// describeKeptData names the objects that leave their addons and are not deleted.
func describeKeptData(p *pb.Plan, objects []string, format uint32) {
	if len(objects) == 0 {
		return
	}
	names := strings.Join(objects[:min(len(objects), shownData)], ", ")
	if more := len(objects) - shownData; more > 0 {
		names += fmt.Sprintf(" and %d more", more)
	}
	p.Consequences = append(p.Consequences, "data is kept until you delete it with kubectl, or an addon takes it back: "+names)
	if format < dataFormat {
		p.Disruptive = true
		p.Consequences = append(p.Consequences,
			"a nodelet of an earlier release would delete that data; first install this release on every controller")
	}
}

// causesOutage reports whether the API stops for a restart even while every controller is healthy.
func causesOutage(s state.State, restarts func(component string) bool) bool {
	var healthy []quorum.Controller
	for _, node := range s.Controllers() {
		healthy = append(healthy, quorum.Controller{Name: node.GetName(), Etcd: quorum.Up})
	}
	losesQuorum := len(quorum.Check(healthy, quorum.Stop, healthy[0].Name)) > 0
	return losesQuorum && restarts(bundle.Etcd) || len(healthy) == 1 && restarts(bundle.APIServer)
}
