package config

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

// The limits of one section's patches, whose merging takes the square of their size.
const (
	maxPatches     = 32
	maxPatchesSize = 64 << 10
)

// unreadPatch holds a patch's place until loadPatches knows the type of its object.
type unreadPatch struct{}

func (*unreadPatch) UnmarshalJSON([]byte) error { return nil }

// loadPatches reads a section's patches from its list in the file, and gives each its one spelling.
func (l *loader) loadPatches(section tunedSection, targets []*patchTarget, list *yaml.Node) {
	if len(section.Patches) == 0 {
		return
	}
	if len(list.Content) > maxPatches || len(encodeJSON(untyped(list))) > maxPatchesSize {
		l.errorf(section.path+".patches", "is too large; give at most %d patches, of %d KiB together", maxPatches, maxPatchesSize>>10)
		return
	}
	mistakes := len(l.errs)
	for i, n := range list.Content {
		at := document.Item(section.path+".patches", i)
		target := l.patchTarget(n, targets, at)
		if target == nil {
			continue
		}
		patch := patchReader{l.decoder, target}.object(n, target.typ, at, "")
		patch["kind"] = target.typ.Name()
		if section.Patches[i] = encodeJSON(patch); len(l.errs) == mistakes {
			l.tryPatch(target, section.Patches[i], at)
		}
	}
}

// patchTarget returns the object that a patch names, by default the first. It returns nil after a mistake.
func (l *loader) patchTarget(n *yaml.Node, targets []*patchTarget, at string) *patchTarget {
	if n.Kind != yaml.MappingNode || document.Get(n, "op") != nil || document.Get(n, "patch") != nil {
		l.errorf(at, "is not a strategic merge patch; write the part of the %s to change, such as {metadata: {labels: {team: infra}}}",
			targets[0].typ.Name())
		return nil
	}
	var kinds []string
	for _, target := range targets {
		kind := document.Scalar(n, "kind")
		if kinds = append(kinds, target.typ.Name()); kind == "" || kind == target.typ.Name() {
			return target
		}
	}
	l.errorf(at+".kind", "%s is not a kind that can be patched here; write %s", shown(document.Scalar(n, "kind")), strings.Join(kinds, " or "))
	return nil
}

// patchReader is a decoder that keeps nulls, which delete, and refuses what Eyewall owns. Beside the path in
// the file it follows an address in the object, where an item of a merged list goes by its key: spec.containers[etcd].image.
type patchReader struct {
	*decoder
	target *patchTarget
}

func (p patchReader) read(n *yaml.Node, t reflect.Type, mergeKey, path, address string) any {
	t = indirect(t)
	if fix, owned := p.target.owned.find(address); owned {
		p.errorf(path, "belongs to Eyewall; %s", fix)
		return nil
	}
	switch {
	case document.IsNull(n):
		if p.target.owned.hasBeneath(address) {
			p.errorf(path, "is null, which would delete what belongs to Eyewall; set only the fields to delete to null, or remove it")
		}
		return nil
	case selfDecoding(t):
	case t.Kind() == reflect.Struct && n.Kind == yaml.MappingNode:
		return p.object(n, t, path, address)
	case t.Kind() == reflect.Map && n.Kind == yaml.MappingNode:
		return p.dictionary(n, t.Elem(), path, address)
	case t.Kind() == reflect.Slice && n.Kind == yaml.SequenceNode && mergeKey != "":
		return p.mergedList(n, t.Elem(), mergeKey, path, address)
	case strings.HasSuffix(address, "].args"):
		p.checkArgs(n, path, address)
	}
	return p.value(n, t, path)
}

func (p patchReader) object(n *yaml.Node, t reflect.Type, path, address string) map[string]any {
	known, object := fieldsOf(t), map[string]any{}
	for key, child := range document.Pairs(n) {
		name := key.Value
		at, childAddress := document.Child(path, name), strings.TrimPrefix(address+"."+name, ".")
		p.positions[at] = position{key.Line, key.Column}
		childType, ok := known.find(name)
		switch want, names := p.target.header()[childAddress]; {
		case strings.HasPrefix(name, "$"):
			p.refuseDirective(at)
		case !ok:
			p.errorf(at, "%s", known.unknown(name))
		case names && child.Value != want:
			p.errorf(at, "must be %s; correct it or remove it", want)
		case names:
		case t == reflect.TypeFor[metav1.ObjectMeta]() && name != "labels" && name != "annotations", childAddress == "status":
			p.errorf(at, "belongs to Eyewall or to Kubernetes; remove it")
		default:
			object[name] = p.read(child, childType, mergeKeyOf(t, name), at, childAddress)
		}
	}
	return object
}

func (p patchReader) refuseDirective(path string) {
	p.errorf(path, "is a directive, which could drop what belongs to Eyewall; remove it, and set a field to null to delete it")
}

// mergeKeyOf returns the field by which the items of a list are matched, or "" if a patch replaces the list.
func mergeKeyOf(t reflect.Type, name string) string {
	_, meta, err := strategicpatch.PatchMetaFromStruct{T: t}.LookupPatchMetadataForSlice(name)
	if err != nil {
		return ""
	}
	return meta.GetPatchMergeKey()
}

func (p patchReader) dictionary(n *yaml.Node, elem reflect.Type, path, address string) any {
	dictionary := map[string]any{}
	for key, child := range document.Pairs(n) {
		at := document.Child(path, key.Value)
		p.positions[at] = position{key.Line, key.Column}
		if strings.HasPrefix(key.Value, "$") {
			p.refuseDirective(at)
			continue
		}
		p.checkLabelKey(at, strings.ToLower(key.Value))
		dictionary[key.Value] = p.read(child, elem, "", at, address+"."+key.Value)
	}
	return dictionary
}

func (p patchReader) mergedList(n *yaml.Node, elem reflect.Type, mergeKey, path, address string) any {
	list, taken := make([]any, len(n.Content)), map[string]string{}
	for i, item := range n.Content {
		at, key := document.Item(path, i), document.Scalar(item, mergeKey)
		p.positions[at] = position{item.Line, item.Column}
		if key == "" {
			p.errorf(at, "has no %s, by which the items of this list are matched; add it", mergeKey)
			continue
		}
		p.checkUnique(at+"."+mergeKey, key, taken)
		if mergeKey == "mountPath" {
			key = respellPath(key)
		}
		list[i] = p.read(item, elem, "", at, address+"["+key+"]")
	}
	return list
}

// checkArgs keeps a container's arguments from overriding the flags in our command.
func (p patchReader) checkArgs(n *yaml.Node, path, address string) {
	for i, arg := range n.Content {
		if m := flagPattern.FindStringSubmatch(arg.Value); m != nil {
			if fix, owned := p.target.owned.find(address + "--" + strings.ReplaceAll(m[1], "_", "-")); owned {
				p.errorf(document.Item(path, i), "--%s belongs to Eyewall; %s", m[1], fix)
			}
		}
	}
}

// tryPatch applies a patch to the outline of its object, after the earlier ones, and checks the pod that results.
func (l *loader) tryPatch(target *patchTarget, patch []byte, at string) {
	object := reflect.New(target.typ).Interface()
	merged, err := strategicpatch.StrategicMergePatch(target.outline, patch, object)
	var patched struct {
		Spec struct {
			corev1.PodSpec
			Template corev1.PodTemplateSpec `json:"template"`
		} `json:"spec"`
	}
	if err != nil || json.Unmarshal(merged, object) != nil || json.Unmarshal(merged, &patched) != nil {
		// The library's message would quote the patch.
		l.errorf(at, "cannot be merged into the %s; see the Kubernetes reference for strategic merge patches", target.typ.Name())
		return
	}
	r := newReport("")
	for _, pod := range []corev1.PodSpec{patched.Spec.PodSpec, patched.Spec.Template.Spec} {
		r.checkPatchedContainers(slices.Concat(pod.InitContainers, pod.Containers), target.containers)
	}
	if pod, static := object.(*corev1.Pod); static && len(r.errs) == 0 {
		pod.Name = "patched"
		r.checkPod(pod)
	}
	for _, mistake := range r.errs {
		if mistake.Field != "" {
			mistake.Message = fmt.Sprintf("in the patched Pod, %s: %s", mistake.Field, mistake.Message)
		}
		l.errorf(at, "%s", mistake.Message)
	}
	target.outline = merged
}

// checkPatchedContainers holds the rules for the pods of every patch, of which ours names Eyewall's own containers.
func (r *report) checkPatchedContainers(containers []corev1.Container, ours []string) {
	seen := map[string]bool{}
	for _, c := range containers {
		switch {
		case c.Image == "":
			r.errorf("", "there is no container %s, and a new one needs an image; %s", shown(c.Name), suggest(c.Name, ours))
		case seen[c.Name]:
			r.errorf("", "%s would be both a container and an init container; choose another name", shown(c.Name))
		default:
			r.checkImage("the image of the container "+shown(c.Name), c.Image)
		}
		seen[c.Name] = true
		for i, p := range []*corev1.Probe{c.StartupProbe, c.LivenessProbe, c.ReadinessProbe} {
			switch name := []string{"startupProbe", "livenessProbe", "readinessProbe"}[i]; {
			case p == nil:
			case min(p.InitialDelaySeconds, p.TimeoutSeconds, p.PeriodSeconds, p.SuccessThreshold, p.FailureThreshold) < 0:
				r.errorf("", "the %s of the container %s has a negative time or threshold; use 1 or more", name, shown(c.Name))
			case p.SuccessThreshold > 1 && p != c.ReadinessProbe:
				r.errorf("", "the %s of the container %s has a successThreshold above 1, which Kubernetes refuses; remove it", name, shown(c.Name))
			}
		}
	}
}
