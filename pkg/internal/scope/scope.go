// Package scope tells, without a cluster to ask, which kinds of objects live in namespaces.
package scope

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Scope is where the objects of a kind live, spelled as in a CustomResourceDefinition.
type Scope string

// Unknown is the scope of a kind that is neither Kubernetes' own nor defined by an addon.
const (
	Unknown    Scope = ""
	Namespaced Scope = "Namespaced"
	Cluster    Scope = "Cluster"
)

// clusterKinds has each API group of Kubernetes, with those of its kinds that have no namespace.
var clusterKinds = map[string]string{
	"": "ComponentStatus Namespace Node PersistentVolume",
	"admissionregistration.k8s.io": "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration " +
		"ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration",
	"apiextensions.k8s.io":         "CustomResourceDefinition",
	"apiregistration.k8s.io":       "APIService",
	"apps":                         "",
	"authentication.k8s.io":        "SelfSubjectReview TokenReview",
	"authorization.k8s.io":         "SelfSubjectAccessReview SelfSubjectRulesReview SubjectAccessReview",
	"autoscaling":                  "",
	"batch":                        "",
	"certificates.k8s.io":          "CertificateSigningRequest ClusterTrustBundle",
	"coordination.k8s.io":          "",
	"discovery.k8s.io":             "",
	"events.k8s.io":                "",
	"flowcontrol.apiserver.k8s.io": "FlowSchema PriorityLevelConfiguration",
	"internal.apiserver.k8s.io":    "StorageVersion",
	"networking.k8s.io":            "IPAddress IngressClass ServiceCIDR",
	"node.k8s.io":                  "RuntimeClass",
	"policy":                       "",
	"rbac.authorization.k8s.io":    "ClusterRole ClusterRoleBinding",
	"resource.k8s.io":              "DeviceClass DeviceTaintRule ResourcePoolStatusRequest ResourceSlice",
	"scheduling.k8s.io":            "PriorityClass",
	"storage.k8s.io":               "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass",
	"storagemigration.k8s.io":      "StorageVersionMigration",
}

// Kinds holds the scopes of custom kinds.
type Kinds map[schema.GroupKind]Scope

// Of returns the scope of a kind of Kubernetes, or of one in k.
func (k Kinds) Of(kind schema.GroupKind) Scope {
	switch kinds, builtIn := clusterKinds[kind.Group]; {
	case !builtIn:
		return k[kind]
	case slices.Contains(strings.Fields(kinds), kind.Kind):
		return Cluster
	}
	return Namespaced
}

// BuiltIn reports whether Kubernetes makes a namespace itself.
func BuiltIn(namespace string) bool {
	return slices.Contains([]string{"default", "kube-node-lease", "kube-public", "kube-system"}, namespace)
}
