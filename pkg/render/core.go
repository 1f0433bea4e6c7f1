package render

import (
	"bytes"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	tokenapi "k8s.io/cluster-bootstrap/token/api"
)

// core returns what kubelets need in order to join, renew and leave, and what the apiserver needs to
// call them. The controller manager and the scheduler have built-in bindings.
func core(t *Target) ([]runtime.Object, error) {
	bootstrappers := rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: tokenapi.BootstrapDefaultGroup}
	nodes := rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: "system:nodes"}
	apiserver := rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: kubeletClientUser}

	// The bindings go first: a request that arrives before them is approved only after a back-off.
	var objects []runtime.Object
	if t.someHostsBound() {
		objects = hostBindings()
	}
	objects = append(objects, clusterRoleBinding("eyewall:node-bootstrapper", "system:node-bootstrapper", bootstrappers))
	if !t.allHostsBound() {
		// Otherwise the applier judges what a token asks for.
		objects = append(objects, clusterRoleBinding("eyewall:approve-new-nodes", csrRoles+"nodeclient", bootstrappers))
	}
	// A kubelet asks for a renewal as itself, no longer as the holder of a token.
	objects = append(objects, clusterRoleBinding("eyewall:approve-renewals", csrRoles+"selfnodeclient", bootstrappers, nodes))
	for _, token := range t.Keys.BootstrapToken.byGeneration() {
		secret, err := tokenSecret(token)
		if err != nil {
			return nil, err
		}
		objects = append(objects, secret)
	}
	if t.allHostsBound() {
		objects = append(objects, keepPoolLabels()...)
	}
	leaving := t.unshared("kubelet-delete")
	return append(objects,
		clusterRoleBinding("eyewall:apiserver-to-kubelet", "system:kubelet-api-admin", apiserver),
		// NodeRestriction narrows the deletion and the eviction to a kubelet's own Node and pods.
		clusterRole(leaving,
			allow(corev1.GroupName, []string{"nodes"}, "delete"),
			allow(appsv1.GroupName, []string{"deployments", "daemonsets", "statefulsets"}, "get", "list"),
			allow(corev1.GroupName, []string{"pods/eviction"}, "create"),
		),
		clusterRoleBinding(leaving, leaving, nodes),
	), nil
}

// tokenSecret has no expiry, so that nodes can still join or recover while controlplane-d is down.
// A token ends when its Secret is pruned.
func tokenSecret(token Key) (*corev1.Secret, error) {
	id, secret, ok := bytes.Cut(token.Secret, []byte("."))
	if !ok {
		return nil, fmt.Errorf("generation %d of the bootstrap token is not of the form ID.SECRET", token.Generation)
	}
	return &corev1.Secret{
		TypeMeta:   typeMeta(corev1.SchemeGroupVersion, "Secret"),
		ObjectMeta: systemMeta(tokenapi.BootstrapTokenSecretPrefix + string(id)),
		Type:       tokenapi.SecretTypeBootstrapToken,
		// Server-side apply cannot remove a key that was sent as stringData.
		Data: map[string][]byte{
			tokenapi.BootstrapTokenIDKey:               id,
			tokenapi.BootstrapTokenSecretKey:           secret,
			tokenapi.BootstrapTokenUsageAuthentication: []byte("true"),
		},
	}, nil
}
