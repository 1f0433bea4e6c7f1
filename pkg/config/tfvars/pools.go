package tfvars

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

type pool struct {
	name           string
	labels, taints []*yaml.Node
	// hosts are those that were given these labels and taints one by one.
	hosts                            []string
	nameFrom, labelsFrom, taintsFrom config.Error
}

// pools turns the workers' labels and taints, and each module of workers, into node pools.
func (im *importer) pools() {
	if im.platform == bootstrap {
		return
	}
	pools := im.ownWorkers()
	for _, m := range im.workers {
		p := pool{
			name: m.label, labels: m.list("node_labels"), taints: m.list("node_taints"),
			nameFrom: m.origin("name"), labelsFrom: m.origin("node_labels"), taintsFrom: m.origin("node_taints"),
		}
		// The block's label does as well where the name depends on for_each or on another module.
		if name := m.get("name"); name != nil && isText(name) {
			p.name = name.Value
		}
		if m.used["name"] = true; m.platform == bareMetal {
			pools = addHost(pools, p)
		} else {
			pools = append(pools, p)
		}
		m.noteUnused()
	}
	list := document.List()
	for i, p := range pools {
		path := document.Item("nodePools", i)
		im.origins[path], im.origins[path+".labels"], im.origins[path+".taints"] = p.nameFrom, p.labelsFrom, p.taintsFrom
		p.name = strings.ToLower(strings.NewReplacer("_", "-", ".", "-").Replace(p.name))
		if p.name == config.ControllerPool {
			p.name += "-workers"
		}
		if len(p.hosts) > 0 {
			im.notef("nodePools.%s: has the labels and taints of %s; join with a token for that pool", p.name, strings.Join(p.hosts, ", "))
		}
		list.Content = append(list.Content, p.node())
	}
	if len(pools) > 0 {
		document.Put(im.out, "nodePools", list)
	}
}

// ownWorkers reads the cluster's module. Clouds have one list for all workers, and bare metal has one for each host.
func (im *importer) ownWorkers() (pools []pool) {
	const labels, taints = "worker_node_labels", "worker_node_taints"
	p := pool{name: config.DefaultPool, nameFrom: im.origin(labels), labelsFrom: im.origin(labels), taintsFrom: im.origin(taints)}
	if im.platform != bareMetal {
		if p.labels, p.taints = im.list(labels), im.list(taints); len(p.labels)+len(p.taints) > 0 {
			pools = append(pools, p)
		}
		return pools
	}
	of := func(variable, host string) []*yaml.Node {
		path := document.Child(variable, host)
		return im.items(im.expect(document.Get(im.get(variable), host), path, yaml.SequenceNode), path)
	}
	seen := map[string]bool{}
	for _, variable := range []string{labels, taints} {
		for host := range document.Pairs(im.lookup(variable, yaml.MappingNode)) {
			if !seen[host.Value] {
				seen[host.Value] = true
				p.name, p.labels, p.taints = document.Child("", host.Value), of(labels, host.Value), of(taints, host.Value)
				pools = addHost(pools, p)
			}
		}
	}
	return pools
}

// addHost gives hosts with the same labels and taints one pool, named for the first. A host with none needs no pool.
func addHost(pools []pool, host pool) []pool {
	if len(host.labels)+len(host.taints) == 0 {
		return pools
	}
	same := func(a, b *yaml.Node) bool { return a.Value == b.Value }
	i := slices.IndexFunc(pools, func(p pool) bool {
		return slices.EqualFunc(p.labels, host.labels, same) && slices.EqualFunc(p.taints, host.taints, same)
	})
	if i < 0 {
		i, pools = len(pools), append(pools, host)
	}
	pools[i].hosts = append(pools[i].hosts, host.name)
	return pools
}

func (p pool) node() *yaml.Node {
	n := document.Mapping(document.String("name"), document.String(p.name))
	if len(p.labels) > 0 {
		labels := document.Mapping()
		for _, item := range p.labels {
			// Typhoon joins the items with commas for the kubelet, so one item may hold several.
			for label := range strings.SplitSeq(item.Value, ",") {
				key, value, _ := strings.Cut(label, "=")
				document.Put(labels, key, document.String(value))
			}
		}
		document.Put(n, "labels", labels)
	}
	if len(p.taints) > 0 {
		document.Put(n, "taints", document.List(p.taints...))
	}
	return n
}
