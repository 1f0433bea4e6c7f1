package takeover

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/config"
)

// fatalKubeletSettings cannot change under running pods: the kubelet would refuse its checkpoints, or lose their cgroups.
const fatalKubeletSettings = "cgroupDriver cgroupRoot cgroupsPerQOS cpuManagerPolicy memoryManagerPolicy containerRuntimeEndpoint " +
	"--cgroup-driver --cgroup-root --cgroups-per-qos --cpu-manager-policy --memory-manager-policy --container-runtime-endpoint"

// profile is all that decides a host's pool.
type profile struct {
	kubelet
	labels map[string]string
	taints []config.Taint
}

func (p *profile) key() string {
	return string(toJSON([]any{p.config, slices.Sorted(slices.Values(p.args.strings())), p.labels, p.taints}))
}

// differences names the settings in which two kubelets differ.
func (k kubelet) differences(other kubelet) []string {
	names := differing(k.config, other.config)
	for _, name := range slices.Concat(k.args, other.args).names() {
		if !slices.Equal(k.args.values(name), other.args.values(name)) {
			names = append(names, "--"+name)
		}
	}
	return names
}

func (t *translator) takePools() {
	t.c.Network.Domain = t.domain()
	profiles := t.profiles()
	t.unifyControllers(profiles)
	shared := sharedKubelet(t.f.Hosts, profiles)
	t.c.Kubelet.Config, t.c.Kubelet.ExtraArgs = shared.config.object(), shared.args.strings()
	t.comments["kubelet"] = "What all kubelets have that Eyewall's would not."

	groups := groupBy(t.workers, func(h *Host) string { return profiles[h].key() })
	// New hosts join the default pool, so it is the largest of those that have no taint.
	slices.SortStableFunc(groups, func(a, b []*Host) int {
		return cmp.Or(cmp.Compare(min(len(profiles[a[0]].taints), 1), min(len(profiles[b[0]].taints), 1)), cmp.Compare(len(b), len(a)))
	})
	t.c.NodePools = nil
	t.addPool(config.ControllerPool, t.controllers, profiles[t.self], shared).DefaultTaint = new(false)
	t.comments["nodePools.controller.defaultTaint"] = "Controllers keep the taints that they have, and get none of Eyewall's."
	t.keptf("controllers keep their taints, and do not get %s", config.ControllerTaint)
	for i, hosts := range groups {
		p, name := profiles[hosts[0]], config.DefaultPool
		if i > 0 || len(p.taints) > 0 {
			name = t.poolName(hosts, p)
		}
		t.addPool(name, hosts, p, shared)
		if i > 0 {
			t.differf("%s: the pool %s, which differs from the pool %s in %s", some(hosts), name, t.c.NodePools[1].Name,
				strings.Join(p.differencesFrom(profiles[groups[0][0]]), ", "))
		}
	}
	t.changef("Nodes: each gets the labels eyewall.io/pool and eyewall.io/node-id, and controllers have %s; "+
		"Eyewall keeps the labels and taints of its pool on it", strings.ReplaceAll(controllerLabels, " ", " and "))
	t.tolerateAll()
}

func (p *profile) differencesFrom(other *profile) []string {
	names := p.differences(other.kubelet)
	if !maps.Equal(p.labels, other.labels) {
		names = append(names, "labels")
	}
	if !slices.Equal(p.taints, other.taints) {
		names = append(names, "taints")
	}
	return names
}

func (t *translator) profiles() map[*Host]*profile {
	ours, profiles := t.ourKubelet(), map[*Host]*profile{}
	var order []remark
	concerned := map[remark][]*Host{}
	for _, h := range t.f.Hosts {
		profiles[h] = &profile{kubelet: kubelet{config: fields{}}}
		if h.KubeletConfig == nil {
			continue // That is an obstacle already.
		}
		var remarks []remark
		profiles[h].kubelet, remarks = t.takeKubelet(h, ours)
		for _, r := range remarks {
			if concerned[r] = append(concerned[r], h); len(concerned[r]) == 1 {
				order = append(order, r)
			}
		}
		if profiles[h].config["shutdownGracePeriod"] == `"0s"` {
			t.keptf("kubelets do not stop their pods before a shutdown; remove shutdownGracePeriod from the file to have them do so")
		}
	}
	for _, r := range order {
		who := "kubelets"
		if len(concerned[r]) < len(t.f.Hosts) {
			who = "kubelet of " + some(concerned[r])
		}
		if r.refused {
			t.obstaclef("%s: %s", who, r.text)
		} else {
			t.changef("%s: %s", who, r.text)
		}
	}
	t.changef("kubelets: nodelet runs them, with its own --config, --kubeconfig, --bootstrap-kubeconfig, --hostname-override, --node-ip " +
		"and --node-labels; their service is disabled, and its environment, such as HTTPS_PROXY, is not read")
	t.takeMarks(profiles)
	return profiles
}

// unifyControllers gives all of them this host's kubelet, and the labels and taints that they share, since they are one pool.
func (t *translator) unifyControllers(profiles map[*Host]*profile) {
	own := profiles[t.self]
	common := &profile{kubelet: own.kubelet, labels: maps.Clone(own.labels), taints: slices.Clone(own.taints)}
	for _, h := range t.controllers {
		p := profiles[h]
		maps.DeleteFunc(common.labels, func(key, value string) bool { other, has := p.labels[key]; return !has || other != value })
		common.taints = slices.DeleteFunc(common.taints, func(taint config.Taint) bool { return !slices.Contains(p.taints, taint) })
		names := p.differences(own.kubelet)
		switch {
		case len(names) == 0 || h.KubeletConfig == nil || t.self.KubeletConfig == nil:
		case slices.ContainsFunc(names, func(name string) bool { return among(fatalKubeletSettings, name) }):
			t.obstaclef("kubelet of %s: it differs from that of %s in %s, and controllers are one pool; drain it, and make the two alike first",
				h.name(), t.self.name(), strings.Join(names, ", "))
		default:
			t.differf("kubelet of %s: %s will be as on %s, since controllers are one pool", h.name(), strings.Join(names, ", "), t.self.name())
		}
	}
	for _, h := range t.controllers {
		var extra []string
		for key := range profiles[h].labels {
			if _, has := common.labels[key]; !has {
				extra = append(extra, "the label "+key)
			}
		}
		for _, taint := range profiles[h].taints {
			if !slices.Contains(common.taints, taint) {
				extra = append(extra, "the taint "+taint.Key)
			}
		}
		if slices.Sort(extra); len(extra) > 0 {
			t.differf("%s: it keeps %s on its Node, outside the file, since controllers are one pool", h.name(), strings.Join(extra, ", "))
		}
		profiles[h] = common
	}
}

func sharedKubelet(hosts []*Host, profiles map[*Host]*profile) kubelet {
	first := profiles[hosts[0]]
	shared := kubelet{maps.Clone(first.config), slices.Clone(first.args)}
	for _, h := range hosts {
		for _, name := range shared.differences(profiles[h].kubelet) {
			if flagName, isFlag := strings.CutPrefix(name, "--"); isFlag {
				shared.args = shared.args.without(flagName)
			}
			delete(shared.config, name)
		}
	}
	return shared
}

func (t *translator) addPool(name string, hosts []*Host, p *profile, shared kubelet) *config.NodePool {
	own := maps.Clone(p.config)
	maps.DeleteFunc(own, func(name, _ string) bool { return shared.config[name] != "" })
	t.c.NodePools = append(t.c.NodePools, config.NodePool{
		Name: name, Labels: p.labels, Taints: p.taints,
		Kubelet: config.KubeletSettings{Config: own.object(), ExtraArgs: p.args.without(shared.args.names()...).strings()},
	})
	t.comments["nodePools."+name] = some(hosts)
	for _, h := range hosts {
		t.plan.Record.Hosts[h.name()].Pool = name
	}
	return &t.c.NodePools[len(t.c.NodePools)-1]
}

// poolName takes what the hosts are dedicated to, or their role, or else the name of the first.
func (t *translator) poolName(hosts []*Host, p *profile) string {
	var candidates []string
	for _, taint := range p.taints {
		candidates = append(candidates, taint.Value, taint.Key[strings.LastIndex(taint.Key, "/")+1:])
	}
	for _, key := range slices.Sorted(maps.Keys(p.labels)) {
		if role, ok := strings.CutPrefix(key, "node-role.kubernetes.io/"); ok {
			candidates = append(candidates, role)
		}
	}
	short, _, _ := strings.Cut(hosts[0].name(), ".")
	candidates = append(candidates, "like-"+short)
	for i := 0; ; i++ {
		name := fmt.Sprint("pool-", i)
		if i < len(candidates) {
			name = label(candidates[i])
		}
		if _, taken := t.c.Pool(name); !taken && name != "" && !among("default true false yes no", name) {
			return name
		}
	}
}
