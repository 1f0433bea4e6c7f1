package kube

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
)

// TryBootstrap returns nil if the apiserver knows the credential with which the kubelet beneath root asks for its
// certificate, and has given it its role. It changes nothing.
func TryBootstrap(ctx context.Context, root string) error {
	client, err := kubeletClientAt(root, bundle.BootstrapKubeconfig, "")
	if err != nil {
		return err
	}
	defer client.Close()
	// No request has this name, so a caller that may read them is told that it is missing.
	request := client.Certificates.Get().Resource("certificatesigningrequests").Name("eyewall-bootstrap-check").MaxRetries(0)
	if token := bootstrapToken(root); token != "" {
		request.SetHeader("Authorization", "Bearer "+token)
	}
	if err := request.Do(ctx).Error(); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("try the kubelet's bootstrap credential: %w", err)
	}
	return nil
}

// bootstrapToken returns "" for a kubelet that asks with a certificate.
func bootstrapToken(root string) string {
	data, _ := readBeneath(root, bundle.BootstrapKubeconfig) // An unreadable file has no token.
	config, err := clientcmd.Load(data)
	if err != nil || config.Contexts[config.CurrentContext] == nil {
		return ""
	}
	if user := config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo]; user != nil {
		return user.Token
	}
	return ""
}
