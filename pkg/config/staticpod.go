package config

import (
	"cmp"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

// Pod returns the pod of the manifest. It fails on an unknown field, and on what a kubelet refuses
// in a static pod.
func (s StaticPod) Pod() (*corev1.Pod, error) {
	pod, _, r := readPod(s.Manifest, intake{})
	if err := r.err(); err != nil {
		return nil, fmt.Errorf("read the manifest of static pod %s: %w", s.Name, err)
	}
	return pod, nil
}

// readPod returns the pod and its nodes, or nil if the manifest is not one Pod. Otherwise the report says whether it is valid.
func readPod(manifest string, in intake) (*corev1.Pod, *yaml.Node, *report) {
	d := newDecoder("")
	var docs []*yaml.Node
	eachDocument(d.report, manifest, in, func(doc *yaml.Node) bool {
		docs = append(docs, doc)
		return len(docs) < 2
	})
	fail := func(line int, message string) (*corev1.Pod, *yaml.Node, *report) {
		d.add(document.Problem{Line: line, Message: message})
		return nil, nil, d.report
	}
	switch {
	case len(docs) == 0 && len(d.errs) > 0:
		return nil, nil, d.report
	case len(docs) == 0:
		return fail(0, "the manifest is empty; give one Pod")
	case len(docs) > 1:
		return fail(docs[1].Line, "a second document starts here, and a kubelet reads only the first; make each Pod an item of staticPods")
	case document.Scalar(docs[0], "apiVersion") != "v1" || document.Scalar(docs[0], "kind") != "Pod":
		return fail(docs[0].Line, "this is not a Pod; write apiVersion: v1 and kind: Pod, or list other objects under addons")
	}
	if problems := namelessItems(docs[0]); len(problems) == maxErrors {
		d.add(problems...)
		return nil, nil, d.report
	}
	var pod corev1.Pod
	if d.decode(docs[0], &pod); d.full() {
		return nil, nil, d.report
	}
	d.checkPod(&pod)
	return &pod, docs[0], d.report
}

// namelessItems finds a hopeless pod before it is decoded, which turns each "{}" in these lists into hundreds of bytes.
func namelessItems(pod *yaml.Node) []document.Problem {
	var problems []document.Problem
	for _, key := range []string{"containers", "initContainers", "ephemeralContainers", "volumes"} {
		if list := document.Get(pod, "spec", key); list != nil && list.Kind == yaml.SequenceNode {
			for i, item := range list.Content {
				if document.Scalar(item, "name") == "" && len(problems) < maxErrors {
					problems = append(problems, document.Problem{Line: item.Line, Column: item.Column,
						Path: document.Item("spec."+key, i) + ".name", Message: "is required; give each item a name"})
				}
			}
		}
	}
	return problems
}

func isControlPlanePod(name string) bool {
	return slices.Contains([]string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}, name)
}

// placedPod is a pod's name and the pools that run it.
type placedPod struct {
	item  string
	pools []string
}

func (l *loader) loadStaticPods(c *Cluster) {
	var pools []string
	for _, pool := range c.NodePools {
		pools = append(pools, pool.Name)
	}
	names, placed := map[string]string{}, map[string][]placedPod{}
	for i := range c.StaticPods {
		s, path := &c.StaticPods[i], document.Item("staticPods", i)
		if isControlPlanePod(s.Name) {
			l.rejectf(path+".name", "%s is the name of a control plane pod; choose another", shown(s.Name))
		}
		if s.Name == "kubelet" || s.Name == "nodelet" {
			l.rejectf(path+".name", "%s runs on every host already; choose another name", shown(s.Name))
		}
		l.checkName(path+".name", s.Name, names)
		for j, pool := range s.Pools {
			if !l.full() && !slices.Contains(pools, pool) && l.readable("nodePools") {
				l.errorf(document.Item(path+".pools", j), "%s is not in nodePools; %s", shown(pool), suggest(pool, pools))
			}
		}
		src, ok := l.podSource(path, s)
		if !ok || !l.admitHostFile(path, src.text) {
			continue
		}
		s.Manifest, s.File = src.text, ""
		pod, doc, r := readPod(src.text, l.intakeOf(s.Name, s.Manifest))
		// This rule is not readPod's, since a pod that an earlier release stored must still be read.
		for key, value := range document.Pairs(doc) {
			if key.Value != "status" {
				r.checkWritable(value, document.Child("", key.Value))
			}
		}
		if pod != nil && pod.Name != "" {
			// A kubelet runs only one of two pods with the same name, whatever their files are called.
			id := cmp.Or(pod.Namespace, "default") + "/" + pod.Name
			if j := slices.IndexFunc(placed[id], func(other placedPod) bool { return sharePool(other.pools, s.Pools) }); j >= 0 {
				r.errorf("metadata.name", "%s is also the pod of %s, on the same hosts; rename one", shown(pod.Name), placed[id][j].item)
			}
			placed[id] = append(placed[id], placedPod{path, s.Pools})
		}
		if l.addFrom(src, r.errs); l.full() || !l.admitExpansion(path) {
			return
		}
	}
}

func (l *loader) podSource(path string, s *StaticPod) (source, bool) {
	if !l.checkOneSource(path, "manifest", "file", s.Manifest != "", s.File != "") {
		return source{}, false
	}
	if s.File != "" {
		return l.readSource(path+".file", s.File)
	}
	return source{text: document.Normalize(s.Manifest), path: path + ".manifest"}, true
}

// sharePool reports whether two lists of pools overlap. An empty list means every pool.
func sharePool(a, b []string) bool {
	return len(a) == 0 || len(b) == 0 || slices.ContainsFunc(a, func(pool string) bool { return slices.Contains(b, pool) })
}
