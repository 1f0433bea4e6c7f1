package takeover

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/config"
)

const (
	// factLabels describe a host, whoever set them.
	factLabels = "kubernetes.io/* beta.kubernetes.io/* topology.kubernetes.io/* failure-domain.beta.kubernetes.io/* " +
		"node.kubernetes.io/instance-type eyewall.io/*"
	// passingTaints come and go with a Node's state.
	passingTaints = "node.kubernetes.io/* node.cloudprovider.kubernetes.io/* node.cilium.io/* karpenter.sh/* " +
		"ToBeDeletedByClusterAutoscaler DeletionCandidateOfClusterAutoscaler"
	// leastOwnValues is how many hosts must each have a value of their own before a label counts as a host's, and not a pool's.
	leastOwnValues = 3
)

// takeMarks gives each profile the labels and taints that are a pool's to keep. The others stay on their Nodes, where
// Eyewall will not fight whoever changes them.
func (t *translator) takeMarks(profiles map[*Host]*profile) {
	values, left, passing := map[string][]string{}, map[string]bool{}, map[string]bool{}
	for _, h := range t.f.Hosts {
		p, theirs := profiles[h], h.labelsOfPrograms()
		p.labels = map[string]string{}
		for key, value := range h.Node.Labels {
			switch {
			case among(controllerLabels, key), among(factLabels, key):
			case theirs[key] || value == h.name():
				left[key] = true
			default:
				p.labels[key], values[key] = value, append(values[key], value)
			}
		}
		for _, taint := range h.Node.Spec.Taints {
			if among(passingTaints, taint.Key) {
				passing[taint.Key] = true
			} else {
				p.taints = append(p.taints, config.Taint{Key: taint.Key, Value: taint.Value, Effect: string(taint.Effect)})
			}
		}
		slices.SortFunc(p.taints, func(a, b config.Taint) int { return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Effect, b.Effect)) })
	}
	for key, all := range values {
		if slices.Sort(all); len(all) >= leastOwnValues && len(slices.Compact(all)) == len(all) {
			left[key] = true
		}
	}
	for _, p := range profiles {
		maps.DeleteFunc(p.labels, func(key, _ string) bool { return left[key] })
	}
	t.leavef("labels that describe one host or that a program sets: %s",
		strings.Join(append([]string{"Kubernetes' own"}, byDomain(slices.Sorted(maps.Keys(left)))...), ", "))
	if len(passing) > 0 {
		t.leavef("taints that follow a Node's state: %s", strings.Join(slices.Sorted(maps.Keys(passing)), ", "))
	}
}

// byDomain shortens sorted keys, of which some programs set hundreds.
func byDomain(keys []string) []string {
	inDomain := map[string]int{}
	for _, key := range keys {
		domain, _, _ := strings.Cut(key, "/")
		inDomain[domain]++
	}
	for i, key := range keys {
		if domain, _, _ := strings.Cut(key, "/"); inDomain[domain] > 3 {
			keys[i] = domain + "/*"
		}
	}
	return slices.Compact(keys)
}

// labelsOfPrograms returns the keys that neither a person with kubectl, nor kubeadm, nor the kubelet's --node-labels set.
func (h *Host) labelsOfPrograms() map[string]bool {
	keys := map[string]bool{}
	for _, entry := range h.Node.ManagedFields {
		var owned struct {
			Metadata struct {
				Labels map[string]json.RawMessage `json:"f:labels"`
			} `json:"f:metadata"`
		}
		if among("kubectl* kubeadm", entry.Manager) || json.Unmarshal(toJSON(entry.FieldsV1), &owned) != nil {
			continue
		}
		for field := range owned.Metadata.Labels {
			keys[strings.TrimPrefix(field, "f:")] = true
		}
	}
	for _, pair := range parseFlags(h.KubeletArgs).items("node-labels") {
		key, _, _ := strings.Cut(pair, "=")
		delete(keys, key)
	}
	return keys
}

// tolerateAll lets Eyewall's kube-proxy run wherever the cluster's own does, which tolerates every taint.
func (t *translator) tolerateAll() {
	var keys []string
	for _, h := range t.f.Hosts {
		for _, taint := range h.Node.Spec.Taints {
			if taint.Effect != "PreferNoSchedule" && !among(passingTaints, taint.Key) && !slices.Contains(t.c.SystemTaints(), taint.Key) {
				keys = append(keys, taint.Key)
			}
		}
	}
	t.c.DaemonSetTolerations = slices.Compact(slices.Sorted(slices.Values(keys)))
}
