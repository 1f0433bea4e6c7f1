package admission

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/inventory"
)

// Group is the API group of webhook configurations, policies and bindings. No webhook or policy can refuse a write to it.
const Group = admissionv1.GroupName

const (
	validating = "Validating"
	mutating   = "Mutating"

	conditionName = "eyewall.io/pass"
	// fieldManager is not the applier's, whose next apply would take the condition out again.
	fieldManager = "eyewall-pass"
)

// Gate is one policy, or one webhook of a configuration.
type Gate struct {
	// Ref names the policy or the configuration.
	Ref    inventory.Ref
	Owners []metav1.OwnerReference
	// Webhook is empty for a policy.
	Webhook string
	// Service is zero unless a webhook calls one.
	Service inventory.Ref
	// Groups are the API groups in a webhook's rules.
	Groups []string

	resource        conn.Resource
	resourceVersion string
	// pointer says where conditions are in the object.
	pointer    string
	conditions []admissionv1.MatchCondition
}

// configuration has what matters here of both kinds of webhook configuration, and of both kinds of policy.
type configuration struct {
	Metadata metav1.ObjectMeta
	Webhooks []admissionv1.ValidatingWebhook
	Spec     struct{ MatchConditions []admissionv1.MatchCondition }
}

// Objects names the policy that refused, and its binding if that is known.
func (r Refusal) Objects() (refs []inventory.Ref) {
	if r.Policy != "" {
		refs = append(refs, inventory.Ref{Group: Group, Kind: r.family + "AdmissionPolicy", Name: r.Policy})
	}
	if r.Binding != "" {
		refs = append(refs, inventory.Ref{Group: Group, Kind: r.family + "AdmissionPolicyBinding", Name: r.Binding})
	}
	return refs
}

// Gates returns those that may have refused. The name of a webhook is unique only within its configuration.
func (r Refusal) Gates(ctx context.Context, client *conn.Client) (gates []Gate, err error) {
	discovery := client.Discover()
	if r.Policy != "" {
		g := Gate{Ref: r.Objects()[0], pointer: "/spec/matchConditions"}
		var policy configuration
		if g.resource, err = read(ctx, client, discovery, g.Ref, &policy); err != nil {
			return nil, err
		}
		g.Owners, g.resourceVersion, g.conditions = policy.Metadata.OwnerReferences, policy.Metadata.ResourceVersion, policy.Spec.MatchConditions
		return []Gate{g}, nil
	}
	for _, family := range []string{mutating, validating} {
		ref := inventory.Ref{Group: Group, Kind: family + "WebhookConfiguration"}
		var list struct{ Items []configuration }
		resource, err := read(ctx, client, discovery, ref, &list)
		if err != nil {
			return nil, err
		}
		for _, c := range list.Items {
			i := slices.IndexFunc(c.Webhooks, r.names)
			if i < 0 {
				continue
			}
			ref.Name = c.Metadata.Name
			g := Gate{
				Ref: ref, Owners: c.Metadata.OwnerReferences, Webhook: r.Webhook, resource: resource, resourceVersion: c.Metadata.ResourceVersion,
				pointer: fmt.Sprintf("/webhooks/%d/matchConditions", i), conditions: c.Webhooks[i].MatchConditions,
			}
			if service := c.Webhooks[i].ClientConfig.Service; service != nil {
				g.Service = inventory.Ref{Kind: "Service", Namespace: service.Namespace, Name: service.Name}
			}
			for _, rule := range c.Webhooks[i].Rules {
				g.Groups = append(g.Groups, rule.APIGroups...)
			}
			gates = append(gates, g)
		}
	}
	return gates, nil
}

// read gets an object, or all of its kind if ref has no name.
func read(ctx context.Context, client *conn.Client, discovery *conn.Discovery, ref inventory.Ref, into any) (conn.Resource, error) {
	resource, err := discovery.AnyVersion(ctx, ref.GroupKind())
	if err != nil {
		return resource, err
	}
	request := resource.At(client.Core.Get(), "").SetHeader("Accept", runtime.ContentTypeJSON)
	if ref.Name != "" {
		request = request.Name(ref.Name)
	}
	body, err := request.DoRaw(ctx)
	if err != nil {
		return resource, err
	}
	return resource, json.Unmarshal(body, into)
}

func (r Refusal) names(webhook admissionv1.ValidatingWebhook) bool {
	if webhook.Name != r.Webhook || r.host == "" {
		return webhook.Name == r.Webhook
	}
	if s := webhook.ClientConfig.Service; s != nil {
		return r.host == fmt.Sprintf("%s.%s.svc:%d", s.Name, s.Namespace, ptr.Deref(s.Port, 443))
	}
	address, err := url.Parse(ptr.Deref(webhook.ClientConfig.URL, ""))
	return err == nil && address.Host == r.host
}

// Pass is the group that takes a request past this gate, once it is open, and past no other.
func (g Gate) Pass() string {
	pass := "eyewall:pass:" + g.Ref.Kind + "/" + g.Ref.Name
	if g.Webhook != "" {
		pass += "/" + g.Webhook
	}
	return pass
}

// Open makes the gate honour its pass, and reports whether that took a change. The apiserver needs a moment to follow.
func (g Gate) Open(ctx context.Context, client *conn.Client) (changed bool, err error) {
	condition := admissionv1.MatchCondition{
		Name: conditionName,
		Expression: fmt.Sprintf("!(has(request.userInfo.groups) && %q in request.userInfo.groups && %q in request.userInfo.groups)",
			conn.AdminGroup, g.Pass()),
	}
	if slices.Contains(g.conditions, condition) {
		return false, nil
	}
	others := slices.DeleteFunc(slices.Clone(g.conditions), func(c admissionv1.MatchCondition) bool { return c.Name == conditionName })
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	patch, err := json.Marshal([]operation{
		{"replace", "/metadata/resourceVersion", g.resourceVersion},
		{"add", g.pointer, append(others, condition)},
	})
	if err != nil {
		return false, err
	}
	_, err = client.Metadata.Resource(g.resource.GroupVersionResource).
		Patch(ctx, g.Ref.Name, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	return err == nil, err
}
