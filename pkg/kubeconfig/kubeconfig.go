// Package kubeconfig writes kubeconfig files that hold one cluster, one user and one context.
package kubeconfig

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"
)

// Config describes a kubeconfig. Each credential is given either inline, which makes the file
// portable, or by path, which lets a running client pick up a renewed one.
type Config struct {
	// Cluster and User name the entries. The context is "User@Cluster".
	Cluster, User string
	// Mergeable names the user's entry as the context is named, so that the file can be merged with another cluster's.
	// A copy under the plain name, which no context uses, serves kubectl --user.
	Mergeable bool
	// Server is the apiserver's URL.
	Server string
	// CA is the PEM bundle that verifies the server. CAFile is the path of one.
	CA     []byte
	CAFile string
	// Certificate and Key are a client certificate and its key, in PEM.
	Certificate, Key []byte
	// CertificateFile is the path of one PEM file that holds both a client certificate and its key.
	CertificateFile string
	// Token is a bearer token.
	Token string
}

// YAML returns the kubeconfig file. It refuses a Config that a client would refuse to load.
func (c Config) YAML() ([]byte, error) {
	if err := c.check(); err != nil {
		return nil, fmt.Errorf("write a kubeconfig for %s: %w", cmp.Or(c.User, "an unnamed user"), err)
	}
	context := c.User + "@" + c.Cluster
	credential := clientcmdv1.AuthInfo{
		ClientCertificate:     c.CertificateFile,
		ClientKey:             c.CertificateFile,
		ClientCertificateData: c.Certificate,
		ClientKeyData:         c.Key,
		Token:                 c.Token,
	}
	users := []clientcmdv1.NamedAuthInfo{{Name: c.User, AuthInfo: credential}}
	if c.Mergeable {
		users = slices.Insert(users, 0, clientcmdv1.NamedAuthInfo{Name: context, AuthInfo: credential})
	}
	data, err := yaml.Marshal(clientcmdv1.Config{
		APIVersion: "v1",
		Kind:       "Config",
		Clusters: []clientcmdv1.NamedCluster{{Name: c.Cluster, Cluster: clientcmdv1.Cluster{
			Server:                   c.Server,
			CertificateAuthority:     c.CAFile,
			CertificateAuthorityData: c.CA,
		}}},
		AuthInfos:      users,
		Contexts:       []clientcmdv1.NamedContext{{Name: context, Context: clientcmdv1.Context{Cluster: c.Cluster, AuthInfo: users[0].Name}}},
		CurrentContext: context,
	})
	if err != nil {
		return nil, fmt.Errorf("write a kubeconfig for %s: %w", c.User, err)
	}
	return data, nil
}

func (c Config) check() error {
	switch {
	case c.Cluster == "" || c.User == "" || c.Server == "":
		return errors.New("it needs a cluster name, a user name and a server")
	case len(c.CA) > 0 && c.CAFile != "":
		return errors.New("the CA is given both inline and by path")
	case len(c.Certificate) > 0 && c.CertificateFile != "":
		return errors.New("the client certificate is given both inline and by path")
	case (len(c.Certificate) > 0) != (len(c.Key) > 0):
		return errors.New("a client certificate and its key must be given together")
	}
	return nil
}
