package conn

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

// ErrUnknownKind means that the apiserver answered, and does not serve the kind.
var ErrUnknownKind = errors.New("the cluster does not serve this kind")

// Resource is where the objects of a kind live.
type Resource struct {
	schema.GroupVersionResource
	Namespaced bool
}

// Namespace returns the namespace of an object whose manifest names the given one, or none.
func (r Resource) Namespace(written string) string {
	if !r.Namespaced {
		return ""
	}
	return cmp.Or(written, metav1.NamespaceDefault)
}

// At points a request at the resource's collection.
func (r Resource) At(request *rest.Request, namespace string) *rest.Request {
	return request.AbsPath(pathOf(r.GroupVersion())).NamespaceIfScoped(namespace, r.Namespaced).Resource(r.Resource)
}

// Discovery finds resources. It asks only about the group in question, so a broken aggregated API
// affects its own kinds alone. It remembers every answer and every failure: to refresh, make another.
// It is not safe for concurrent use.
type Discovery struct {
	client  *Client
	answers map[string]answer
}

// answer has the fields of both a group's and a version's discovery document.
type answer struct {
	Versions  []metav1.GroupVersionForDiscovery `json:"versions"`
	Resources []metav1.APIResource              `json:"resources"`
	err       error
}

// Discover returns a Discovery that knows nothing yet.
func (c *Client) Discover() *Discovery { return &Discovery{client: c, answers: map[string]answer{}} }

// Resource finds a kind in one version.
func (d *Discovery) Resource(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	version := d.ask(ctx, pathOf(kind.GroupVersion()))
	for _, r := range version.Resources {
		if r.Kind == kind.Kind && !strings.Contains(r.Name, "/") {
			return Resource{kind.GroupVersion().WithResource(r.Name), r.Namespaced}, nil
		}
	}
	return Resource{}, cmp.Or(version.err, ErrUnknownKind)
}

// Versions finds a kind in every version that is known to serve it.
func (d *Discovery) Versions(ctx context.Context, kind schema.GroupKind) (resources []Resource) {
	for _, version := range d.ask(ctx, "/apis/"+kind.Group).Versions {
		if resource, err := d.Resource(ctx, kind.WithVersion(version.Version)); err == nil {
			resources = append(resources, resource)
		}
	}
	return resources
}

// AnyVersion finds a kind in whichever version serves it.
func (d *Discovery) AnyVersion(ctx context.Context, kind schema.GroupKind) (Resource, error) {
	if kind.Group == "" {
		return d.Resource(ctx, kind.WithVersion("v1"))
	}
	group := d.ask(ctx, "/apis/"+kind.Group)
	failure := group.err
	for _, version := range group.Versions {
		resource, err := d.Resource(ctx, kind.WithVersion(version.Version))
		if err == nil {
			return resource, nil
		}
		if !errors.Is(err, ErrUnknownKind) {
			failure = err
		}
	}
	return Resource{}, cmp.Or(failure, ErrUnknownKind)
}

func (d *Discovery) ask(ctx context.Context, path string) answer {
	if known, ok := d.answers[path]; ok {
		return known
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var a answer
	body, err := d.client.Core.Get().AbsPath(path).SetHeader("Accept", runtime.ContentTypeJSON).MaxRetries(0).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, &a)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		a = answer{err: fmt.Errorf("discover %s: %w", path, err)}
	}
	d.answers[path] = a
	return a
}

func pathOf(version schema.GroupVersion) string {
	if version.Group == "" {
		return "/api/" + version.Version
	}
	return "/apis/" + version.String()
}
