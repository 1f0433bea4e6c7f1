package addons

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/inventory"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Label marks each object with the name of its addon.
const Label = "eyewall.io/addon"

// The kinds that get special treatment, as schema.GroupKind prints them.
const (
	kindSecret      = "Secret"
	kindService     = "Service"
	kindCRD         = "CustomResourceDefinition.apiextensions.k8s.io"
	kindClusterRole = "ClusterRole.rbac.authorization.k8s.io"
	kindDeployment  = "Deployment.apps"
	kindDaemonSet   = "DaemonSet.apps"
	kindStatefulSet = "StatefulSet.apps"
	kindAPIService  = "APIService.apiregistration.k8s.io"
)

// stage orders the objects of an addon. Those of one stage are applied in parallel.
type stage int

const (
	// stageFoundations holds what other objects live in, and is never pruned.
	stageFoundations stage = iota
	stageSettings
	// stageWorkloads follows the settings, so that new pods do not start with old ones.
	stageWorkloads
	// stageWebhooks follows the workloads, because a webhook with no pods yet could refuse its own Deployment.
	stageWebhooks
	// stageGuarded has the custom resources that follow a webhook in their manifest, and so count on meeting it.
	stageGuarded
	stages
)

func stageOf(kind schema.GroupKind) stage {
	if bundle.HoldsOthers(kind.String()) {
		return stageFoundations
	}
	switch kind.String() {
	case kindDeployment, kindDaemonSet, kindStatefulSet, "ReplicaSet.apps", "Job.batch", "CronJob.batch", "Pod":
		return stageWorkloads
	case "MutatingWebhookConfiguration.admissionregistration.k8s.io",
		"ValidatingWebhookConfiguration.admissionregistration.k8s.io", kindAPIService:
		return stageWebhooks
	}
	return stageSettings
}

// builtIn reports whether the apiserver itself serves an API group. A name that ends in k8s.io proves nothing: the Gateway API has one.
func builtIn(group string) bool {
	switch strings.TrimSuffix(group, ".k8s.io") {
	case "", "apps", "autoscaling", "batch", "policy", "admissionregistration", "apiextensions", "apiregistration", "certificates",
		"coordination", "discovery", "events", "flowcontrol.apiserver", "internal.apiserver", "networking", "node", "rbac.authorization",
		"resource", "scheduling", "storage", "storagemigration":
		return true
	}
	return false
}

// object is one object of an addon, ready to send. It never changes.
type object struct {
	addon string
	ref   inventory.Ref
	kind  schema.GroupVersionKind
	// body has no namespace. The request's path supplies it, for the kinds that have one.
	body []byte
	// digest covers body but for Label, so that it is equal for the same object in two addons.
	digest [sha256.Size]byte
}

func (o *object) is(kind string) bool { return o.kind.GroupKind().String() == kind }

// manifest is a parsed addon. It never changes.
type manifest struct {
	name    string
	keep    bool
	objects []*object
	refs    map[inventory.Ref]bool
	// err is about the first object that had to be left out.
	err error
}

func parseAddon(spec *pb.Addon) *manifest {
	m := &manifest{name: spec.GetName(), keep: spec.GetKeep(), refs: map[inventory.Ref]bool{}}
	if m.keep {
		return m
	}
	var hooks []*object
	for i, data := range spec.GetObjects() {
		o, err := parseObject(m.name, data)
		if err != nil {
			m.err = cmp.Or(m.err, fmt.Errorf("object %d %w; correct the addon's manifest", i+1, err))
			continue
		}
		if m.refs[o.ref] = true; hookOf(spec, o) != nil {
			hooks = append(hooks, o)
		} else {
			m.objects = append(m.objects, o)
		}
	}
	// Of a hook and a plain object of one name, the plan must find the plain one first.
	m.objects = append(m.objects, hooks...)
	return m
}

// parseObject's errors quote nothing from data, which may be a Secret.
func parseObject(addon string, data []byte) (*object, error) {
	var u unstructured.Unstructured
	if json.Unmarshal(data, &u.Object) != nil || u.Object == nil {
		return nil, errors.New("is not a JSON object")
	}
	kind := u.GroupVersionKind()
	o := &object{addon: addon, kind: kind}
	o.ref = inventory.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: u.GetNamespace(), Name: u.GetName()}
	metadata, _ := u.Object["metadata"].(map[string]any)
	_, namespaceIsText := metadata["namespace"].(string)
	switch {
	case kind.Version == "" || kind.Kind == "":
		return nil, errors.New("needs an apiVersion and a kind")
	case o.ref.Name == "":
		return nil, errors.New("needs a metadata.name")
	case metadata["namespace"] != nil && !namespaceIsText:
		return nil, errors.New("has a metadata.namespace that is not a string")
	case o.ref == inventory.Self():
		return nil, fmt.Errorf("is %s, which Eyewall keeps for itself", o.ref)
	}
	for _, segment := range []string{kind.Group, kind.Version, o.ref.Namespace, o.ref.Name} {
		if problems := rest.IsValidPathSegmentName(segment); len(problems) > 0 {
			return nil, fmt.Errorf("has an apiVersion, namespace or name that %s", strings.Join(problems, " and "))
		}
	}

	// A manifest saved from `kubectl get` has fields that only the apiserver may set.
	for _, field := range []string{"namespace", "uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"} {
		delete(metadata, field)
	}
	if o.is(kindSecret) {
		if err := foldStringData(u.Object); err != nil {
			return nil, err
		}
	}
	if o.is(kindClusterRole) && u.Object["aggregationRule"] != nil {
		// The controller manager fills in the rules. Owning the customary `rules: []` would start a fight.
		delete(u.Object, "rules")
	}

	labels, ok := childMap(metadata, "labels")
	if !ok {
		return nil, errors.New("has metadata.labels that are not a map")
	}
	delete(labels, Label)
	unlabelled, err := json.Marshal(u.Object)
	if err == nil {
		labels[Label] = addon
		o.body, err = json.Marshal(u.Object)
	}
	if err != nil {
		return nil, errors.New("cannot be encoded as JSON")
	}
	o.digest = sha256.Sum256(unlabelled)
	return o, nil
}

// foldStringData moves a Secret's stringData into data. The apiserver would do that too, but then
// nobody owns the keys: an edit would go unseen, and a key dropped from the manifest would stay.
func foldStringData(secret map[string]any) error {
	if secret["stringData"] == nil {
		return nil
	}
	plain, plainOK := childMap(secret, "stringData")
	data, dataOK := childMap(secret, "data")
	if !plainOK || !dataOK {
		return errors.New("has data or stringData that is not a map")
	}
	for key, value := range plain {
		text, ok := value.(string)
		if !ok && value != nil {
			return errors.New("has a value in stringData that is not a string")
		}
		data[key] = base64.StdEncoding.EncodeToString([]byte(text))
	}
	delete(secret, "stringData")
	return nil
}

// childMap returns the map under key, which it adds if absent or null.
func childMap(parent map[string]any, key string) (map[string]any, bool) {
	if parent[key] == nil {
		parent[key] = map[string]any{}
	}
	child, ok := parent[key].(map[string]any)
	return child, ok
}
