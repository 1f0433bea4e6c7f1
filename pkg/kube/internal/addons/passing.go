package addons

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/inventory"
)

// These refusals have no reason of their own.
var (
	silentWebhook = regexp.MustCompile(`failed calling webhook "[\w.-]+"|conversion webhook for \S+, Kind=\w+ failed`)
	// awaitsController matches where an admission plugin needs what the controller manager has yet to write.
	awaitsController = regexp.MustCompile(`error looking up service account \S+/default:|status unknown for quota`)
)

// mayPass reports whether a refusal says only that something has yet to start, or to be made. It says nothing of o itself.
func (p *plan) mayPass(o *object, refusal error) bool {
	text := refusal.Error()
	switch {
	case strings.Contains(text, "admission webhook"), invalid(refusal):
		// A webhook that answers picks any code it likes.
		return false
	case missingNamespace(refusal) != "":
		return len(p.byName[inventory.Ref{Kind: "Namespace", Name: missingNamespace(refusal)}]) > 0 || p.runsPrograms()
	case apierrors.IsNotFound(refusal):
		// Discovery can list a new kind a moment before it is served.
		return p.mayDefine(o)
	}
	return silentWebhook.MatchString(text) || awaitsController.MatchString(text) ||
		apierrors.HasStatusCause(refusal, corev1.NamespaceTerminatingCause) || apierrors.IsServiceUnavailable(refusal) ||
		apierrors.IsTooManyRequests(refusal) || apierrors.IsTimeout(refusal) || apierrors.IsServerTimeout(refusal) ||
		errors.Is(refusal, context.DeadlineExceeded)
}

// missingNamespace names the namespace for want of which an object was refused, if it was.
func missingNamespace(refusal error) string {
	status, ok := errors.AsType[*apierrors.StatusError](refusal)
	if ok && apierrors.IsNotFound(refusal) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == "namespaces" {
		return status.ErrStatus.Details.Name
	}
	return ""
}

// mayDefine reports whether some addon may yet bring the object's kind. No group without a dot can be added to.
func (p *plan) mayDefine(o *object) bool {
	return strings.Contains(o.kind.Group, ".") && (p.bringsGroup(o) || p.runsPrograms())
}

// bringsGroup reports whether an addon has a CRD or an APIService for the object's API group.
func (p *plan) bringsGroup(o *object) bool {
	service := inventory.Ref{Group: "apiregistration.k8s.io", Kind: "APIService", Name: o.kind.Version + "." + o.kind.Group}
	return p.customGroups[o.kind.Group] || len(p.byName[service]) > 0
}

// runsPrograms reports whether a user's addon has a workload. It may be an operator, which makes kinds and namespaces.
func (p *plan) runsPrograms() bool {
	builtIn := []string{config.CoreDNSSwitch, config.KubeProxySwitch, config.CNISwitch}
	return slices.ContainsFunc(p.manifests, func(m *manifest) bool {
		return !slices.Contains(builtIn, m.name) && !bookkeeping(m.name) &&
			slices.ContainsFunc(m.objects, func(o *object) bool { return stageOf(o.kind.GroupKind()) == stageWorkloads })
	})
}

// bookkeeping reports whether an addon is one that Eyewall keeps for its own working.
func bookkeeping(addon string) bool {
	owner, _, _ := strings.Cut(addon, ".")
	return owner == bundle.CoreAddon
}
