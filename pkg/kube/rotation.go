package kube

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
)

const (
	// rewriters is gentle on an apiserver, and still does hundreds of Secrets a second.
	rewriters = 4
	// rewriteTries leaves a Secret that keeps changing to the next pass. Those changes rewrite it too.
	rewriteTries = 3
	// authenticationConfigMap tells extension servers which CAs to trust.
	authenticationConfigMap = "extension-apiserver-authentication"
)

// Client does in Kubernetes what a rotation needs.
type Client struct{ conn *conn.Client }

// Dial connects lazily to the apiserver at a URL. trusted are CA certificates, and pair is a
// certificate and its key, in PEM. Only Accepts works with no pair, and it needs there to be none.
func Dial(server string, trusted, pair []byte) (*Client, error) {
	return DialAs(server, "", trusted, pair)
}

// DialAs is Dial for an apiserver whose certificate has a name, and perhaps not the address in the URL.
func DialAs(server, name string, trusted, pair []byte) (*Client, error) {
	client, err := conn.New(server, func() (conn.Credentials, error) {
		return conn.Credentials{CA: trusted, Certificate: pair, Key: pair, ServerName: name}, nil
	})
	return &Client{client}, err
}

// Close ends every call.
func (c *Client) Close() { c.conn.Close() }

// Accepts reports whether the apiserver authenticates a bearer token.
func (c *Client) Accepts(ctx context.Context, token string) (bool, error) {
	err := c.conn.Core.Get().AbsPath("/api").SetHeader("Authorization", "Bearer "+token).MaxRetries(0).Do(ctx).Error()
	if err == nil || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
		return !apierrors.IsUnauthorized(err), nil
	}
	return false, err
}

// LegacyTokens returns, as NAMESPACE/NAME, the Secrets with a service-account token. Kubernetes never signs those again.
func (c *Client) LegacyTokens(ctx context.Context) (names []string, err error) {
	list, err := c.conn.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).
		List(ctx, metav1.ListOptions{FieldSelector: "type=" + string(corev1.SecretTypeServiceAccountToken)})
	if err != nil {
		return nil, err
	}
	for _, secret := range list.Items {
		names = append(names, secret.Namespace+"/"+secret.Name)
	}
	return names, nil
}

// RewriteSecrets has the apiserver store Secrets, named NAMESPACE/NAME, under its present key. One that
// changes meanwhile is tried again, and one that goes is skipped. A failure stops none of the others.
func (c *Client) RewriteSecrets(ctx context.Context, names []string) error {
	return c.RewriteSecretsOr(ctx, names, func(name string) error {
		return fmt.Errorf("the Secret %s, whose namespace is gone; delete it with kubectl", name)
	})
}

// RewriteSecretsOr is RewriteSecrets, and leaves to orphan each Secret that Kubernetes refuses to update because its namespace is gone.
func (c *Client) RewriteSecretsOr(ctx context.Context, names []string, orphan func(name string) error) error {
	var group errgroup.Group
	group.SetLimit(rewriters)
	for _, name := range names {
		group.Go(func() error {
			err := c.rewrite(ctx, name)
			for try := 1; try < rewriteTries && apierrors.IsConflict(err); try++ {
				err = c.rewrite(ctx, name)
			}
			if lacksNamespace(err) {
				return orphan(name)
			}
			if err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
				return nil
			}
			// The message of a webhook or a policy could quote the Secret.
			if refused, ok := errors.AsType[*apierrors.StatusError](err); ok {
				return fmt.Errorf("the Secret %s, whose update Kubernetes refuses with status %d; `kubectl annotate` on it shows why",
					name, refused.Status().Code)
			}
			return fmt.Errorf("the Secret %s: %w", name, err)
		})
	}
	return group.Wait()
}

func lacksNamespace(err error) bool {
	refused, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsNotFound(err) && refused.Status().Details != nil && refused.Status().Details.Kind == "namespaces"
}

// rewrite sends back the very bytes that it got, so no field of a newer Kubernetes is lost.
func (c *Client) rewrite(ctx context.Context, qualified string) error {
	namespace, name, _ := strings.Cut(qualified, "/")
	at := func(request *rest.Request) *rest.Request {
		return request.Namespace(namespace).Resource("secrets").Name(name).SetHeader("Accept", "application/json").
			SetHeader("Content-Type", "application/json")
	}
	stored, err := at(c.conn.Core.Get()).DoRaw(ctx)
	if err != nil {
		return err
	}
	return at(c.conn.Core.Put()).Body(stored).Do(ctx).Error()
}

// ForgetAuthorities takes CA certificates, in PEM, out of what extension servers are told to trust.
// Kubernetes only ever adds to that. found is false if none was there.
func (c *Client) ForgetAuthorities(ctx context.Context, retired []byte) (found bool, err error) {
	at := func(request *rest.Request) *rest.Request {
		return request.Namespace(metav1.NamespaceSystem).Resource("configmaps").Name(authenticationConfigMap)
	}
	published := &corev1.ConfigMap{}
	if err := at(c.conn.Core.Get()).Do(ctx).Into(published); err != nil {
		return false, fmt.Errorf("the ConfigMap %s: %w", authenticationConfigMap, err)
	}
	for _, key := range []string{"client-ca-file", "requestheader-client-ca-file"} {
		certs, _ := pki.ParseCertificates([]byte(published.Data[key])) // Where there is none, there is none to forget.
		kept, dropped := "", false
		for _, cert := range certs {
			if encoded := pki.EncodeCertificate(cert); bytes.Contains(retired, encoded) {
				dropped = true
			} else {
				kept += string(encoded)
			}
		}
		if dropped {
			published.Data[key], found = kept, true
		}
	}
	if !found {
		return false, nil
	}
	return true, at(c.conn.Core.Put()).Body(published).Do(ctx).Error()
}
