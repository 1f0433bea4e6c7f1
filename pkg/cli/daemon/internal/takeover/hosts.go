package takeover

import (
	"cmp"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/internal/nodename"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// controllerLabels are kubeadm's and Typhoon's. Eyewall sets both.
const controllerLabels = "node-role.kubernetes.io/control-plane node.kubernetes.io/controller"

// sortHosts tells controllers from workers and refuses the hosts that are unfit. It reports whether there is enough for a file.
func (t *translator) sortHosts() bool {
	hosts := t.f.Hosts
	if len(hosts) == 0 {
		if len(t.f.Obstacles) == 0 {
			t.obstaclef("the cluster has no Nodes; start this host's kubelet, and wait until it has registered")
		}
		return false
	}
	t.controllers = where(hosts, (*Host).isController)
	t.workers = where(hosts, func(h *Host) bool { return !h.isController() })
	refuse := func(hosts []*Host, problem string, unfit func(*Host) bool) {
		if found := where(hosts, unfit); len(found) > 0 {
			t.obstaclef("%s: %s", some(found), problem)
		}
	}
	refuse(hosts, "not Ready; mend the host, or if it is gone for good, `kubectl delete node` it", func(h *Host) bool { return !h.isReady() })
	refuse(hosts, "not Linux, which is all that nodelet runs on; take it out of the cluster first", func(h *Host) bool {
		return h.Node.Status.NodeInfo.OperatingSystem != "linux"
	})
	refuse(hosts, "the Node has no InternalIP, by which Eyewall knows a host; give its kubelet --node-ip", func(h *Host) bool {
		return len(h.addresses()) == 0
	})
	refuse(hosts, "the kubelet does not tell its settings through the apiserver; set enableDebuggingHandlers: true for it, and check "+
		"`kubectl get --raw /api/v1/nodes/NAME/proxy/configz`", func(h *Host) bool { return h.isReady() && h.KubeletConfig == nil })
	refuse(hosts, "the Node belongs to an Eyewall cluster already; use that cluster's `ctl`, or restore it with `controlplane-d restore`",
		func(h *Host) bool { return h.Node.Labels[bundle.NodeIDLabel] != "" })
	refuse(t.workers, "labelled as a controller, but runs no apiserver; bring that back, or remove the label", func(h *Host) bool {
		return slices.ContainsFunc(slices.Collect(maps.Keys(h.Node.Labels)), func(key string) bool { return among(controllerLabels, key) })
	})
	for _, program := range programs() {
		if program == bundle.Etcd && (t.tool.etcdIsUnit || t.f.Programs[program] == nil) {
			continue
		}
		refuse(t.controllers, program+" does not run there, or is not ready; bring it back to health first", func(h *Host) bool {
			return !isReady(h.StaticPods[program])
		})
	}
	for _, same := range groupBy(hosts, func(h *Host) string { return cmp.Or(strings.Join(texts(h.addresses()), ","), h.name()) }) {
		refuse(same, "these Nodes have one address; `kubectl delete node` the one that is gone, or give each kubelet its own --node-ip",
			func(*Host) bool { return len(same) > 1 })
	}
	if n := len(t.controllers); n > 0 && !slices.Contains([]int{1, 3, 5}, n) {
		t.obstaclef("the cluster has %d controllers, and Eyewall runs 1, 3 or 5; add or remove some first", n)
	}
	t.checkSigned()
	for _, h := range hosts {
		record := &storage.AdoptedHost{Role: pb.NodeRole_NODE_ROLE_WORKER, Addresses: texts(h.addresses())}
		if t.plan.Record.Hosts[h.name()] = record; h.isController() {
			record.Role = pb.NodeRole_NODE_ROLE_CONTROLLER
		}
	}
	own := where(t.controllers, func(h *Host) bool { return h.name() == t.f.Self && len(h.addresses()) > 0 })
	if len(own) == 0 {
		t.obstaclef("this host is none of the cluster's controllers (%s); run this on one, or give the name of its Node with --name",
			some(t.controllers))
		return false
	}
	t.self = own[0]
	return true
}

func texts(addresses []netip.Addr) []string {
	var spelled []string
	for _, addr := range addresses {
		spelled = append(spelled, addr.String())
	}
	return spelled
}

// takeMembers gives each controller its member of etcd.
func (t *translator) takeMembers() {
	for _, m := range t.f.Members {
		name := cmp.Or(m.Name, m.PeerURL)
		switch {
		case m.Learner:
			t.obstaclef("etcd's member %s is a learner; let its join finish, or remove it with `etcdctl member remove %x`", name, m.ID)
		case m.Report.Version == "" || m.Report.Leader == 0:
			t.obstaclef("etcd's member %s does not answer on port %d, or knows no leader; bring it back to health, "+
				"or if it is gone for good, `etcdctl member remove %x`", name, bundle.EtcdClientPort, m.ID)
		}
		for _, alarm := range m.Report.Alarms {
			t.obstaclef("etcd has the alarm %s; mend its cause, and run `etcdctl alarm disarm`", alarm.Kind)
		}
		if peer, err := url.Parse(m.PeerURL); err != nil || peer.Scheme != "https" || peer.Port() != strconv.Itoa(bundle.EtcdPeerPort) {
			t.obstaclef("etcd's member %s has the peer URL %s, and Eyewall's have https and port %d; move it with `etcdctl member update` first",
				name, m.PeerURL, bundle.EtcdPeerPort)
		}
		t.placeMember(m, name)
	}
	if lacking := where(t.controllers, func(h *Host) bool { return t.plan.Record.Hosts[h.name()].GetEtcdPeerUrl() == "" }); len(lacking) > 0 &&
		len(t.f.Members) > 0 {
		t.obstaclef("%s: no member of etcd has this controller's address, and in Eyewall each has its own; join one there first", some(lacking))
	}
}

func (t *translator) placeMember(m Member, name string) {
	owners := where(t.controllers, func(h *Host) bool {
		return slices.ContainsFunc(h.addresses(), func(a netip.Addr) bool { return slices.Contains(m.Addresses, a) })
	})
	if len(owners) == 0 {
		t.obstaclef("etcd's member %s is at %s, which is no controller's InternalIP; make the two agree, with the kubelet's --node-ip "+
			"or `etcdctl member update`, or remove a member that is not on a controller", name, m.PeerURL)
		return
	}
	record := t.plan.Record.Hosts[owners[0].name()]
	if record.GetEtcdPeerUrl() != "" {
		t.obstaclef("%s has two members of etcd, and in Eyewall a controller has one; remove %s", owners[0].name(), name)
	}
	// etcd listens on a host's first address.
	if !slices.Contains(m.Addresses, owners[0].addresses()[0]) {
		slices.Reverse(record.Addresses)
	}
	record.EtcdPeerUrl = m.PeerURL
}

// listStaticPods names those that are no part of the control plane.
func (t *translator) listStaticPods() {
	hosts := map[string][]string{}
	for _, h := range t.f.Hosts {
		for name := range h.StaticPods {
			if !h.isController() || !slices.Contains(programs(), name) {
				hosts[name] = append(hosts[name], h.name())
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(hosts)) {
		t.leavef("the static pod %s (%s), and the files that it mounts; nobody renews a kubeconfig among those", name, nodename.Some(hosts[name]))
	}
}
