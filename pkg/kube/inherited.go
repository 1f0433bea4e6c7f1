package kube

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"

	"github.com/eyewall-k8s/eyewall/pkg/pki"
)

var authorityData = regexp.MustCompile(`(certificate-authority-data: *)([A-Za-z0-9+/=]+)`)

// BootstrapTokens returns the IDs of the bootstrap tokens in the cluster, whoever made them.
func (c *Client) BootstrapTokens(ctx context.Context) (ids []string, err error) {
	list, err := c.conn.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(metav1.NamespaceSystem).
		List(ctx, metav1.ListOptions{FieldSelector: "type=" + string(bootstrapapi.SecretTypeBootstrapToken)})
	if err != nil {
		return nil, err
	}
	for _, secret := range list.Items {
		if id, ok := strings.CutPrefix(secret.Name, bootstrapapi.BootstrapTokenSecretPrefix); ok {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// RenewClusterInfo puts the trusted CAs into kubeadm's ConfigMap cluster-info, if that is there and names a retired one. Both are in PEM.
func (c *Client) RenewClusterInfo(ctx context.Context, retired, trusted []byte) error {
	at := func(request *rest.Request) *rest.Request {
		return request.Namespace(metav1.NamespacePublic).Resource("configmaps").Name(bootstrapapi.ConfigMapClusterInfo)
	}
	info := &corev1.ConfigMap{}
	err := at(c.conn.Core.Get()).Do(ctx).Into(info)
	was := info.Data[bootstrapapi.KubeConfigKey]
	now := authorityData.ReplaceAllStringFunc(was, func(field string) string {
		parts := authorityData.FindStringSubmatch(field)
		data, _ := base64.StdEncoding.DecodeString(parts[2]) // What cannot be read names no CA.
		certs, _ := pki.ParseCertificates(data)
		if !slices.ContainsFunc(certs, func(cert *x509.Certificate) bool { return bytes.Contains(retired, pki.EncodeCertificate(cert)) }) {
			return field
		}
		return parts[1] + base64.StdEncoding.EncodeToString(trusted)
	})
	if now != was {
		info.Data[bootstrapapi.KubeConfigKey] = now
		err = at(c.conn.Core.Put()).Body(info).Do(ctx).Error()
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("the ConfigMap %s: %w", bootstrapapi.ConfigMapClusterInfo, err)
	}
	return nil
}
