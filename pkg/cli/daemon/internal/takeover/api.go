package takeover

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/pki"
)

const (
	// requestTimeout is long enough for a page of Nodes from a busy apiserver.
	requestTimeout = 20 * time.Second
	// maxAnswer is many times the size of such a page.
	maxAnswer = 256 << 20
)

var errNotFound = errors.New("not found")

// api reads from one apiserver, and has no way to write.
type api struct {
	cluster, server string
	transport       *http.Transport
}

// openAPI takes the current context of a kubeconfig that has a client certificate. It does not connect.
func openAPI(o Options, kubeconfig string) (*api, error) {
	data, err := o.readFile(kubeconfig)
	if err != nil {
		return nil, err
	}
	var file clientcmdv1.Config
	if yaml.Unmarshal(data, &file) != nil || len(file.Contexts) == 0 {
		return nil, errors.New("it is no kubeconfig")
	}
	current := file.Contexts[max(0, slices.IndexFunc(file.Contexts, func(c clientcmdv1.NamedContext) bool {
		return c.Name == file.CurrentContext
	}))].Context
	i := slices.IndexFunc(file.Clusters, func(c clientcmdv1.NamedCluster) bool { return c.Name == current.Cluster })
	j := slices.IndexFunc(file.AuthInfos, func(u clientcmdv1.NamedAuthInfo) bool { return u.Name == current.AuthInfo })
	if i < 0 || j < 0 {
		return nil, errors.New("its context lacks a cluster or a user")
	}
	// A file that cannot be read shows below, as a certificate or a key that is missing.
	load := func(inline []byte, name string) []byte {
		if len(inline) == 0 && name != "" {
			if !path.IsAbs(name) {
				name = path.Join(path.Dir(kubeconfig), name)
			}
			inline, _ = o.readFile(name)
		}
		return inline
	}
	cluster, user := file.Clusters[i].Cluster, file.AuthInfos[j].AuthInfo
	roots, err := pki.Pool(load(cluster.CertificateAuthorityData, cluster.CertificateAuthority))
	if err != nil {
		return nil, fmt.Errorf("its CA: %w", err)
	}
	pair, err := tls.X509KeyPair(load(user.ClientCertificateData, user.ClientCertificate), load(user.ClientKeyData, user.ClientKey))
	if err != nil {
		return nil, errors.New("it has no client certificate with its key")
	}
	if end := pair.Leaf.NotAfter; time.Now().After(end) {
		return nil, fmt.Errorf("its certificate expired on %s", end.Format(time.DateOnly))
	}
	config := &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}, ServerName: cluster.TLSServerName}
	transport := &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true}
	return &api{current.Cluster, strings.TrimSuffix(cluster.Server, "/"), transport}, nil
}

// at returns a client of one controller's apiserver, whose certificate need not have its address.
func (a *api) at(hostPort string) *api {
	transport := a.transport.Clone()
	transport.TLSClientConfig.ServerName = "kubernetes.default.svc"
	return &api{a.cluster, "https://" + hostPort, transport}
}

func (a *api) close() { a.transport.CloseIdleConnections() }

// fetch returns the body at a path, and the certificate of the server.
func (a *api) fetch(ctx context.Context, path string) ([]byte, *x509.Certificate, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, a.server+path, nil)
	if err != nil || request.URL.Scheme != "https" {
		return nil, nil, errors.New("the server's address is no https URL")
	}
	response, err := a.transport.RoundTrip(request)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	switch {
	case response.StatusCode == http.StatusNotFound:
		err = errNotFound
	case response.StatusCode != http.StatusOK:
		err = errors.New(response.Status + failedChecks(string(body)))
	}
	return body, response.TLS.PeerCertificates[0], err
}

// failedChecks picks the lines such as "[-]etcd failed: reason withheld" from an answer of /readyz.
func failedChecks(body string) (text string) {
	for line := range strings.Lines(body) {
		if check, failed := strings.CutPrefix(line, "[-]"); failed {
			name, _, _ := strings.Cut(check, " ")
			text += ", the check " + name + " fails"
		}
	}
	return text
}

func (a *api) get(ctx context.Context, path string, into any) error {
	body, _, err := a.fetch(ctx, path)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}

// list reads a collection page by page.
func list[T any](ctx context.Context, a *api, path string) ([]T, error) {
	var all []T
	for next := ""; ; {
		var page struct {
			Metadata struct{ Continue string }
			Items    []T
		}
		if err := a.get(ctx, path+"?limit=500&continue="+url.QueryEscape(next), &page); err != nil {
			return nil, err
		}
		if all, next = append(all, page.Items...), page.Metadata.Continue; next == "" {
			return all, nil
		}
	}
}
