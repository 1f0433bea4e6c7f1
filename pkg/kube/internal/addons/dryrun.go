package addons

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/eyewall-k8s/eyewall/pkg/internal/delta"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/inventory"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// typedPatch is how the apiserver begins to say that a field is unknown or of the wrong type.
var typedPatch = regexp.MustCompile(`^failed to create typed patch object \([^)]*\): (?:errors:\s+)?`)

// dryRun asks an apiserver about the objects that a change creates or updates.
type dryRun struct {
	client *conn.Client
	// plan is of the addons after the change.
	plan    *plan
	changed []*object
	// hooks are those of the changed objects that a chart runs as hooks.
	hooks map[*object]bool
	// ignore has the rules of each addon after the change.
	ignore map[string][]*pb.IgnoreRule
	// takesOver has the addons whose objects may take the place of another tool's.
	takesOver map[string]bool
	// services counts those that change or go, each of which may free an address or a port.
	services int
}

// outcome is what became of one object. The zero value means that it was accepted.
type outcome struct {
	reason string
	// certain says that nothing else in the change can make the apiserver take the object.
	certain bool
	// replaced names what changes in another tool's object whose place it takes.
	replaced []string
}

// DryRun tries the objects that differ between two sets of addons as the applier would send them,
// and stores nothing. An object that stays as it is is not tried, so one that is broken already holds up no change.
func DryRun(ctx context.Context, client *conn.Client, before, after []*pb.Addon) *pb.DryRun {
	result := &pb.DryRun{}
	d := &dryRun{client: client, hooks: map[*object]bool{}, takesOver: map[string]bool{}}
	for _, m := range d.compare(before, after) {
		result.Refused = append(result.Refused, &pb.Finding{Addon: m.name, Object: "an object", Reason: m.err.Error()})
	}
	outcomes, discovery := make([]outcome, len(d.changed)), client.Discover()
	var group errgroup.Group
	group.SetLimit(parallelism)
	for i, o := range d.changed {
		if resource, err := discovery.Resource(ctx, o.kind); err != nil {
			outcomes[i] = d.unlocated(ctx, discovery, o, err)
		} else {
			group.Go(func() error {
				outcomes[i] = d.try(ctx, o, resource)
				return nil
			})
		}
	}
	_ = group.Wait() // No call returns an error.
	for i, o := range d.changed {
		finding := &pb.Finding{Addon: o.addon, Object: o.ref.Kind + " " + path.Join(o.ref.Namespace, o.ref.Name), Reason: outcomes[i].reason}
		for _, change := range outcomes[i].replaced {
			result.Replaced = append(result.Replaced, &pb.Finding{Addon: o.addon, Object: finding.GetObject(), Reason: conn.Bounded(change)})
		}
		switch {
		case outcomes[i].certain:
			result.Refused = append(result.Refused, finding)
		case outcomes[i].reason != "":
			result.Unsure = append(result.Unsure, finding)
		default:
			result.Accepted++
		}
	}
	return result
}

// compare finds what changes, and returns the addons that have newly become unreadable.
func (d *dryRun) compare(before, after []*pb.Addon) (unreadable []*manifest) {
	type version struct {
		ref    inventory.Ref
		digest [sha256.Size]byte
	}
	old, broken := map[version]bool{}, map[string]bool{}
	for _, addon := range before {
		m := parseAddon(addon)
		broken[m.name] = m.err != nil
		for _, o := range m.objects {
			old[version{o.ref, o.digest}] = true
		}
	}
	var manifests []*manifest
	d.ignore = map[string][]*pb.IgnoreRule{}
	for _, addon := range after {
		m := parseAddon(addon)
		d.ignore[m.name], d.takesOver[m.name] = addon.GetIgnore(), addon.GetTakesOver()
		if manifests = append(manifests, m); m.err != nil && !broken[m.name] {
			unreadable = append(unreadable, m)
		}
		for _, o := range m.objects {
			if _, existed := old[version{o.ref, o.digest}]; existed {
				old[version{o.ref, o.digest}] = false
			} else {
				d.changed, d.hooks[o] = append(d.changed, o), hookOf(addon, o) != nil
			}
		}
	}
	for v, goes := range old {
		if goes && v.ref.GroupKind().String() == kindService {
			d.services++
		}
	}
	d.plan = newPlan(manifests)
	return unreadable
}

// redefines reports whether the change brings or alters a definition in the object's API group.
func (d *dryRun) redefines(o *object) bool {
	return o.kind.Group != "" && slices.ContainsFunc(d.changed, func(other *object) bool {
		_, group, _ := strings.Cut(other.ref.Name, ".")
		return group == o.kind.Group && (other.is(kindCRD) || other.is("APIService.apiregistration.k8s.io"))
	})
}

// startsPrograms reports whether the change has a workload outside a namespace. It may be an operator, which makes objects of its own.
func (d *dryRun) startsPrograms(outside string) bool {
	return slices.ContainsFunc(d.changed, func(o *object) bool {
		return stageOf(o.kind.GroupKind()) == stageWorkloads && (outside == "" || o.ref.Namespace != outside)
	})
}

const redefined = "not tried, since its kind is defined by the same change"

func (d *dryRun) unlocated(ctx context.Context, discovery *conn.Discovery, o *object, err error) outcome {
	switch {
	case d.redefines(o):
		return outcome{reason: redefined}
	case !errors.Is(err, conn.ErrUnknownKind):
		return unanswered(ctx, o, err)
	}
	unknown := conn.Bounded(fmt.Sprintf("%v in %s", err, o.kind.GroupVersion()))
	if other, err := discovery.AnyVersion(ctx, o.kind.GroupKind()); err == nil {
		return outcome{reason: fmt.Sprintf("%s; write it for %s", unknown, other.GroupVersion()), certain: true}
	}
	// Only Kubernetes' own groups have no dot.
	if strings.Contains(o.kind.Group, ".") && (d.plan.customGroups[o.kind.Group] || d.startsPrograms("")) {
		return outcome{reason: unknown + "; it fails unless an addon installs its CustomResourceDefinition in time"}
	}
	return outcome{reason: unknown + "; correct the apiVersion and the kind, or install its CustomResourceDefinition", certain: true}
}

func (d *dryRun) try(ctx context.Context, o *object, resource conn.Resource) outcome {
	if owner := d.plan.owner(o.ref, resource); !d.hooks[o] && !d.hooks[owner] && owner.digest != o.digest {
		return outcome{reason: fmt.Sprintf("addon %s already defines it differently; keep one definition", owner.addon), certain: true}
	}
	if d.redefines(o) {
		return outcome{reason: redefined}
	}
	if d.takesOver[o.addon] {
		if result, tried := d.tryTakeover(ctx, o, resource); tried {
			return result
		}
	}
	namespace := resource.Namespace(o.ref.Namespace)
	sent, err := fitted(ctx, d.client, d.plan, o, resource, d.ignore[o.addon])
	if err != nil {
		return unanswered(ctx, o, err)
	}
	err = send(ctx, resource.At(d.client.Core.Patch(types.ApplyPatchType), namespace).Name(o.ref.Name).Param("force", "true"), sent)
	switch status, _ := errors.AsType[*apierrors.StatusError](err); {
	case err == nil:
		return outcome{}
	case apierrors.IsNotFound(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == "namespaces":
		return d.withoutNamespace(ctx, o, resource)
	case !malformed(err):
		return unanswered(ctx, o, err)
	case o.is(kindService) && d.services > 0 && strings.Contains(err.Error(), "already allocated"):
		return outcome{reason: "refused now, though the same change may free what it needs: " + describe(o, err)}
	case apierrors.IsInvalid(err):
		// The way to change such a field is to apply the change and then delete the object, so this must not be refused.
		fresh := d.create(ctx, o, resource, namespace)
		switch replaced := o.is(kindJob) || d.hooks[o]; {
		case replaced && apierrors.IsAlreadyExists(fresh):
			return outcome{}
		case replaced && fresh != nil && malformed(fresh):
			return outcome{reason: describe(o, fresh), certain: true}
		case apierrors.IsAlreadyExists(fresh) || fresh != nil && saysImmutable(err):
			return outcome{reason: conn.Bounded(fmt.Sprintf("an immutable field changes%s, so its addon will fail until you delete the object",
				fields(err)))}
		}
	}
	return outcome{reason: describe(o, err), certain: true}
}

// withoutNamespace has the object validated in the default namespace instead. A Secret is kept from the webhooks of that one.
func (d *dryRun) withoutNamespace(ctx context.Context, o *object, resource conn.Resource) outcome {
	if !o.is(kindSecret) {
		err := d.create(ctx, o, resource, metav1.NamespaceDefault)
		if err != nil && malformed(err) && !strings.Contains(err.Error(), "allocated") {
			return outcome{reason: describe(o, err), certain: true}
		}
	}
	namespace := o.ref.Namespace
	switch {
	case len(d.plan.byName[inventory.Ref{Kind: "Namespace", Name: namespace}]) > 0:
		return outcome{reason: "only its fields were checked, since its namespace comes with the same change"}
	case d.startsPrograms(namespace):
		return outcome{reason: fmt.Sprintf("namespace %s does not exist; it fails unless an addon makes that in time", namespace)}
	}
	return outcome{reason: fmt.Sprintf("namespace %s does not exist; add it to an addon", namespace), certain: true}
}

func (d *dryRun) create(ctx context.Context, o *object, resource conn.Resource, namespace string) error {
	return send(ctx, resource.At(d.client.Core.Post(), namespace).SetHeader("Content-Type", runtime.ContentTypeJSON), o)
}

// send is the only way out of a dry run, so that no request lacks dryRun.
func send(ctx context.Context, request *rest.Request, o *object) error {
	return request.Param("dryRun", metav1.DryRunAll).Param("fieldManager", conn.FieldManager).
		Param("fieldValidation", metav1.FieldValidationStrict).SetHeader("Accept", runtime.ContentTypeJSON).Body(o.body).Do(ctx).Error()
}

// malformed reports whether the apiserver itself finds fault with an object. What a policy or a
// webhook says can depend on other objects, and may be the very thing that a change is to mend.
func malformed(err error) bool {
	return invalid(err) && !strings.Contains(err.Error(), "ValidatingAdmissionPolicy '") && !strings.Contains(err.Error(), "with binding '")
}

func unanswered(ctx context.Context, o *object, err error) outcome {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	switch {
	case ctx.Err() != nil:
		return outcome{reason: "not tried, since the time for the dry run ran out"}
	case answered && status.ErrStatus.Code < 500 && !apierrors.IsTooManyRequests(err) && !apierrors.IsUnauthorized(err):
		return outcome{reason: "refused now, for a reason that may pass: " + describe(o, err)}
	}
	return outcome{reason: "could not be tried: " + describe(o, err)}
}

// describe returns an error's text without the object's secrets, which the apiserver and its webhooks may quote.
func describe(o *object, err error) string {
	text := typedPatch.ReplaceAllString(explain(o.ref, err).Error(), "")
	return cmp.Or(conn.Bounded(delta.Scrub(o.body, text)), "no reason was given")
}
