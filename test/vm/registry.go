package vm

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	certutil "k8s.io/client-go/util/cert"
)

const (
	// RegistryHost is the registry's name and port.
	RegistryHost = registryName + registryPort
	// RegistryUser is its only user.
	RegistryUser = "puller"

	registryName, registryPort = "registry." + ServerDomain, ":5000"
)

// A Registry serves images over TLS to those who have its password. No guest trusts its CA by itself.
type Registry struct {
	Password string
	// CA is in PEM.
	CA string

	store http.Handler
	log   *log.Logger
}

// ServeRegistry starts an empty registry, which serves until the process ends. It logs each request in the run's folder.
func ServeRegistry(dir string) (*Registry, error) {
	chain, key, err := certutil.GenerateSelfSignedCertKey(registryName, nil, nil)
	if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, err
	}
	certificates, err := certutil.ParseCertsPEM(chain)
	if err != nil {
		return nil, err
	}
	ca, err := certutil.EncodeCertificates(certificates[len(certificates)-1])
	if err != nil {
		return nil, err
	}
	certificate.Certificate = certificate.Certificate[:1]
	file, err := os.Create(filepath.Join(dir, "registry.log"))
	if err != nil {
		return nil, err
	}
	r := &Registry{
		Password: rand.Text(), CA: string(ca),
		store: registry.New(registry.Logger(log.New(io.Discard, "", 0))), log: log.New(file, "", log.Ltime),
	}
	listener, err := tls.Listen("tcp", Gateway+registryPort, &tls.Config{Certificates: []tls.Certificate{certificate}})
	if err != nil {
		return nil, err
	}
	serve(listener, r.log, http.HandlerFunc(r.guard))
	return r, nil
}

func (r *Registry) guard(w http.ResponseWriter, request *http.Request) {
	if user, password, _ := request.BasicAuth(); user != RegistryUser || password != r.Password {
		r.log.Println("refused", request.RemoteAddr, request.Method, request.URL)
		w.Header().Set("WWW-Authenticate", `Basic realm="`+registryName+`"`)
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	r.log.Println("allowed", request.RemoteAddr, request.Method, request.URL)
	r.store.ServeHTTP(w, request)
}

// Publish adds an image, under the path and tag of a reference, whichever registry that names.
func (r *Registry) Publish(ctx context.Context, reference string, image v1.Image) error {
	tag, err := name.NewTag(reference)
	if err != nil {
		return err
	}
	if err := remote.Write(tag, image, remote.WithContext(ctx), remote.WithTransport(direct{r.store})); err != nil {
		return fmt.Errorf("publish %s: %w", reference, err)
	}
	return nil
}

// direct hands each request to a handler, with no network between.
type direct struct{ handler http.Handler }

func (d direct) RoundTrip(request *http.Request) (*http.Response, error) {
	served := request.Clone(request.Context())
	if served.Body == nil {
		served.Body = http.NoBody
	}
	defer served.Body.Close()
	recorder := httptest.NewRecorder()
	d.handler.ServeHTTP(recorder, served)
	response := recorder.Result()
	response.Request = request
	return response, nil
}
