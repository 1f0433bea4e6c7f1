package kube

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/kube"
)

func TestABootstrapCredentialIsTriedUntilItIsKnownAndHasItsRole(t *testing.T) {
	const id, secret = "tryout", "0123456789abcdef"
	c, withToken, withCertificate := newCluster(t), t.TempDir(), t.TempDir()
	for _, root := range []string{withToken, withCertificate} {
		writeFile(filepath.Join(root, "ca.crt"), c.server.ca.pem)
	}
	writeFile(filepath.Join(withCertificate, "host.pem"), c.server.ca.issue("system:node:"+c.ns, c.ns))
	config := kubeconfig(c.server.url(), "/ca.crt", "/host.pem")
	writeFile(filepath.Join(withCertificate, bundle.BootstrapKubeconfig), config)
	common, _, _ := strings.Cut(string(config), "users:")
	writeFile(filepath.Join(withToken, bundle.BootstrapKubeconfig),
		fmt.Appendf(nil, "%susers: [{name: default, user: {token: %s.%s}}]", common, id, secret))
	try := func(root string) error { return kube.TryBootstrap(t.Context(), root) }

	if err := try(withToken); !apierrors.IsUnauthorized(err) || strings.Contains(err.Error(), secret) {
		t.Errorf("a token that Kubernetes lacks: %v", err)
	}
	c.create(`{apiVersion: v1, kind: Secret, metadata: {namespace: kube-system, name: bootstrap-token-` + id + `},
		type: bootstrap.kubernetes.io/token, stringData: {token-id: ` + id + `, token-secret: ` + secret + `,
		usage-bootstrap-authentication: "true"}}`)
	c.eventually("both are known, and have no role", func() bool {
		return apierrors.IsForbidden(try(withToken)) && apierrors.IsForbidden(try(withCertificate))
	})
	c.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: $NS},
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:node-bootstrapper"},
		subjects: [{kind: User, name: "system:bootstrap:` + id + `"}, {kind: Group, name: $NS}]}`)
	c.eventually("both work", func() bool { return try(withToken) == nil && try(withCertificate) == nil })
}
