package chart

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/helmpath"
	"helm.sh/helm/v4/pkg/registry"

	"github.com/eyewall-k8s/eyewall/pkg/config"
)

// fetchTimeout is Helm's limit for one request.
const fetchTimeout = 2 * time.Minute

// fetcher downloads charts, and each repository's index once.
type fetcher struct{ indexes map[string]*index }

func newFetcher() *fetcher { return &fetcher{indexes: map[string]*index{}} }

// access says how to reach a repository. Its tags are those of Helm's repositories.yaml.
type access struct {
	URL             string `json:"url"`
	Username        string `json:"username"`
	Password        string `json:"password"`
	PassCredentials bool   `json:"pass_credentials_all"`
	CAFile          string `json:"caFile"`
	CertFile        string `json:"certFile"`
	KeyFile         string `json:"keyFile"`
	Insecure        bool   `json:"insecure_skip_tls_verify"`
}

// fetch returns the chart's archive.
func (f *fetcher) fetch(ctx context.Context, spec *config.Chart) ([]byte, error) {
	given := access{
		URL: strings.TrimRight(spec.Repository, "/"), Username: spec.Username, Password: spec.Password, PassCredentials: spec.PassCredentials,
		CAFile: spec.CAFile, CertFile: spec.CertFile, KeyFile: spec.KeyFile,
	}
	if registry.IsOCI(given.URL) {
		return pull(ctx, given, strings.TrimRight(given.URL+"/"+spec.Name, "/")+":"+spec.Version, spec.PlainHTTP)
	}
	a, err := given.overHelms()
	if err != nil {
		return nil, err
	}
	return f.download(ctx, a, spec.Name, spec.Version)
}

// pull uses the logins of `helm registry login` and `docker login`, unless a has its own.
func pull(ctx context.Context, a access, reference string, plainHTTP bool) ([]byte, error) {
	web, err := a.client(ctx)
	if err != nil {
		return nil, err
	}
	defer web.CloseIdleConnections()
	options := []registry.ClientOption{
		registry.ClientOptHTTPClient(web), registry.ClientOptEnableCache(true), registry.ClientOptBasicAuth(a.Username, a.Password),
		registry.ClientOptCredentialsFile(cmp.Or(os.Getenv("HELM_REGISTRY_CONFIG"), helmpath.ConfigPath(registry.CredentialsFileBasename))),
	}
	if plainHTTP {
		options = append(options, registry.ClientOptPlainHTTP())
	}
	client, err := registry.NewClient(options...)
	if err != nil {
		return nil, fmt.Errorf("cannot read Helm's logins to registries: %w", err)
	}
	result, err := client.Pull(reference)
	if err != nil {
		fix := "check the name and the version; for a private registry, give username and passwordFile, or run `helm registry login`"
		return nil, fmt.Errorf("cannot pull %s: %w; %s", reference, withoutURL(err), fixFor(err, fix))
	}
	return result.Chart.Data, nil
}

func (a access) client(ctx context.Context) (*http.Client, error) {
	settings := &tls.Config{InsecureSkipVerify: a.Insecure}
	if a.CAFile != "" {
		data, err := os.ReadFile(a.CAFile)
		if err != nil {
			return nil, fmt.Errorf("caFile: %w; name a file, relative to the cluster file", err)
		}
		if settings.RootCAs = x509.NewCertPool(); !settings.RootCAs.AppendCertsFromPEM(data) {
			return nil, fmt.Errorf("caFile: %s holds no certificate in PEM; give that of the CA that signed the repository's", a.CAFile)
		}
	}
	if a.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(a.CertFile, a.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("certFile and keyFile: %w; give a certificate and its key, in PEM", err)
		}
		settings.Certificates = []tls.Certificate{pair}
	}
	// Some servers label an archive as an encoding, and the transport would then unpack it.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: settings, DisableCompression: true}
	return &http.Client{Timeout: fetchTimeout, Transport: interruptible{transport, ctx}}, nil
}

// interruptible ends requests with the command, since Helm's registry client takes no context.
type interruptible struct {
	*http.Transport
	ctx context.Context
}

func (t interruptible) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(request.Context())
	context.AfterFunc(t.ctx, cancel)
	return t.Transport.RoundTrip(request.WithContext(ctx))
}

// withoutURL drops a request's URL from its error, since the query may be a signature.
func withoutURL(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}

func fixFor(err error, otherwise string) string {
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return "give the CA that signed its certificate as caFile"
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return "if it has no TLS, write http://, or for oci:// add plainHTTP: true"
	}
	if _, ok := errors.AsType[*url.Error](err); ok {
		return "check the repository's URL, and that this machine can reach it"
	}
	return otherwise
}
