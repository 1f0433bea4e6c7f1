package addons

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/eyewall-k8s/eyewall/pkg/internal/fieldpath"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// givenAnnotation has digests of what the manifest said, at the last apply, of the fields that others may take over. From
// it any applier can tell a value that the manifest has changed from one that another writer has replaced.
const givenAnnotation = "eyewall.io/given"

// fillable is a field that manifests leave for another program to fill in.
type fillable struct {
	path string
	// anyValue says that the placeholder need not be blank. Some manifests have a real certificate as theirs.
	anyValue bool
	// byHand says that kubectl may fill it in too, as scripts and people do with certificates and passwords.
	byHand bool
}

func fillablesOf(o *object) []fillable {
	switch o.kind.GroupKind().String() {
	case kindCRD:
		return []fillable{{"spec.conversion.webhook.clientConfig.caBundle", true, true}}
	case "MutatingWebhookConfiguration.admissionregistration.k8s.io", "ValidatingWebhookConfiguration.admissionregistration.k8s.io":
		return []fillable{{"webhooks[*].clientConfig.caBundle", true, true}, {path: "webhooks[*].rules"}}
	case "APIService.apiregistration.k8s.io":
		return []fillable{{"spec.caBundle", true, true}}
	case kindSecret:
		return []fillable{{path: "data", byHand: true}, {path: "data[*]", byHand: true}}
	case "ConfigMap":
		return []fillable{{path: "data"}, {path: "data[*]"}, {path: "binaryData[*]"}}
	}
	return nil
}

// placeholder is a fillable field that an object's manifest has.
type placeholder struct {
	path   fieldpath.Path
	byHand bool
	// digest is empty if the manifest leaves the field blank.
	digest string
}

// fitting makes the body of one apply, which leaves to others the fields that are theirs.
type fitting struct {
	client   *conn.Client
	plan     *plan
	object   *object
	resource conn.Resource
	// proven says that this very content was applied last, and revised that other content was. A new applier knows neither.
	proven, revised bool

	want         unstructured.Unstructured
	ignored      []fieldpath.Path
	placeholders []placeholder
	// counted says that the manifest has a replica count.
	counted bool

	// live is nil unless the object was read, and exists. ours are Eyewall's fields in it, and all are everybody's.
	live      *unstructured.Unstructured
	ours, all fieldSet
	// yielded says that some field was left to others.
	yielded bool
}

func newFitting(client *conn.Client, p *plan, o *object, resource conn.Resource, rules []*pb.IgnoreRule) (*fitting, error) {
	f := &fitting{client: client, plan: p, object: o, resource: resource}
	if err := json.Unmarshal(o.body, &f.want.Object); err != nil {
		return nil, err
	}
	_, f.counted = replicasPath().Get(f.want.Object)
	for _, field := range fillablesOf(o) {
		pattern, err := fieldpath.Parse(field.path)
		if err != nil {
			return nil, err
		}
		for _, path := range pattern.Expand(f.want.Object) {
			if value, _ := path.Get(f.want.Object); blank(value, field.anyValue) {
				f.placeholders = append(f.placeholders, placeholder{path, field.byHand, ""})
			} else if field.anyValue {
				f.placeholders = append(f.placeholders, placeholder{path, field.byHand, digestOfField(path, value)})
			}
		}
	}
	matches := func(selector, value string) bool { return selector == "" || selector == value }
	for _, rule := range rules {
		if !matches(rule.GetKind(), o.ref.Kind) || !matches(rule.GetNamespace(), f.namespace()) || !matches(rule.GetName(), o.ref.Name) {
			continue
		}
		for _, field := range rule.GetFields() {
			path, err := fieldpath.Parse(field)
			if err != nil {
				return nil, fmt.Errorf("a field of the addon's ignore %w", err)
			}
			if o.is(kindSecret) && path[0].Name == "stringData" {
				path[0].Name = "data"
			}
			f.ignored = append(f.ignored, path)
		}
	}
	return f, nil
}

// blank reports whether a value is empty. For one that is encoded, white space such as Cg== is too.
func blank(value any, encoded bool) bool {
	switch value := value.(type) {
	case string:
		decoded, err := base64.StdEncoding.DecodeString(value)
		return value == "" || encoded && err == nil && strings.TrimSpace(string(decoded)) == ""
	case []any:
		return len(value) == 0
	case map[string]any:
		return len(value) == 0
	}
	return value == nil
}

func digestOfField(path fieldpath.Path, value any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s=%v", path, value))
	return fmt.Sprintf("%x", sum[:8])
}

func (f *fitting) namespace() string { return f.resource.Namespace(f.object.ref.Namespace) }

// mayYield reports whether the body depends on the live object.
func (f *fitting) mayYield() bool { return f.counted || len(f.placeholders) > 0 || len(f.ignored) > 0 }

func (f *fitting) read(ctx context.Context) error {
	live := &unstructured.Unstructured{}
	err := fetchJSON(ctx, f.resource.At(f.client.Core.Get(), f.namespace()).Name(f.object.ref.Name), &live.Object)
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return err
	}
	f.live, f.ours, f.all = live, fieldSet{}, fieldSet{}
	for _, entry := range live.GetManagedFields() {
		if f.all.add(fieldsOf(entry)); isOurs(entry) {
			f.ours = fieldsOf(entry)
		}
	}
	return nil
}

// fit returns the body. One that is pinned is refused with a conflict if the object has changed since it was read.
func (f *fitting) fit(ctx context.Context, pinned bool) ([]byte, error) {
	if !f.mayYield() {
		return f.object.body, nil
	}
	var given []string
	for _, p := range f.placeholders {
		if p.digest != "" {
			given = append(given, p.digest)
		}
		if f.live != nil && f.filledIn(p) {
			f.leave(p.path)
		}
	}
	if f.live != nil {
		count, err := f.leaveCount(ctx)
		if err != nil {
			return nil, err
		}
		given = append(given, count...)
		for _, pattern := range f.ignored {
			// Backwards, since the removal of an item moves those after it.
			for _, path := range slices.Backward(pattern.Expand(f.want.Object)) {
				f.leave(path)
			}
			for _, path := range pattern.Expand(f.live.Object) {
				f.leave(path)
			}
		}
		if f.want.SetUID(f.live.GetUID()); pinned {
			f.want.SetResourceVersion(f.live.GetResourceVersion())
		}
	}
	fieldpath.Path{{Name: "metadata"}, {Name: "labels"}, {Name: Label}}.Set(f.want.Object, f.object.addon)
	// An earlier one comes along with ignored annotations, or in a manifest saved from `kubectl get`.
	annotation := fieldpath.Path{{Name: "metadata"}, {Name: "annotations"}, {Name: givenAnnotation}}
	if annotation.Remove(f.want.Object); len(given) > 0 {
		annotation.Set(f.want.Object, strings.Join(given, " "))
	}
	return json.Marshal(f.want.Object)
}

func (f *fitting) givenBefore() []string {
	return strings.Fields(f.live.GetAnnotations()[givenAnnotation])
}

// filledIn reports whether another writer has replaced a placeholder that the manifest has not changed since.
func (f *fitting) filledIn(p placeholder) bool {
	if value, _ := p.path.Get(f.live.Object); blank(value, p.digest != "") {
		return false
	}
	if ours, _ := f.ours.at(p.path, f.live.Object); ours != nil {
		return false
	}
	filled := slices.ContainsFunc(ownersOf(f.live, p.path), func(writer string) bool { return p.byHand || !byHand(writer) })
	return filled && (p.digest == "" || f.proven || slices.Contains(f.givenBefore(), p.digest))
}

// leave makes the apply change nothing at a path. What Eyewall owns there is sent as it is, since leaving it out would remove it.
// So is a part of something that can only be owned whole, such as most lists. What others own is left out, so that it stays theirs alone.
func (f *fitting) leave(path fieldpath.Path) {
	if !path.Reaches(f.live.Object) {
		// It is in a new item of a list, and is set as it would be in a new object.
		return
	}
	f.yielded = true
	value, exists := path.Get(f.live.Object)
	ours, _ := f.ours.at(path, f.live.Object)
	all, _ := f.all.at(path, f.live.Object)
	if !exists || ours == nil && all != nil {
		path.Remove(f.want.Object)
	} else {
		path.Set(f.want.Object, ours.share(value, all))
	}
}

// fitted returns an object as the applier would send it now, for a dry run.
func fitted(ctx context.Context, client *conn.Client, p *plan, o *object, resource conn.Resource, rules []*pb.IgnoreRule) (*object, error) {
	f, err := newFitting(client, p, o, resource, rules)
	if err != nil || !f.mayYield() {
		return o, err
	}
	if err := f.read(ctx); err != nil {
		return o, err
	}
	sent := *o
	sent.body, err = f.fit(ctx, false)
	return &sent, err
}
