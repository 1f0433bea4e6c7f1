// Package probe asks a component's health endpoint whether it is well.
//
// The function Get reads the credentials from disk and makes a new connection, so it follows a rotation at
// once and never mistakes an old process for a new one. A Watcher keeps its connection while the server answers.
package probe

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/host/internal/regular"
	"github.com/eyewall-k8s/eyewall/pkg/internal/patience"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// dialTimeout allows for one lost SYN, which is sent again after a second.
	dialTimeout = 1500 * time.Millisecond
	// timeout outlasts the two seconds that the apiserver gives its etcd check, so that the answer
	// names that check. A Watcher stretches it for a slow server.
	timeout = 3 * time.Second

	maxRead = 1 << 20
	maxGist = 300
)

// Get returns nil if a GET of e's URL plus path answers 200. Otherwise the error holds the gist of
// the answer, or wraps the network's error. It uses no HTTP proxy and follows no redirect.
func Get(ctx context.Context, root string, e *pb.Endpoint, path string) error {
	var once Watcher
	defer once.Close()
	return once.Get(ctx, root, e, path)
}

// Watcher keeps its connection for as long as it gets answers, since a handshake at each check would be much of an
// apiserver's work. It gives a server that answers slowly more time. Its zero value is ready for one goroutine.
type Watcher struct {
	transport *http.Transport
	// config was made from these contents of the endpoint's files.
	config          *tls.Config
	ca, certificate string
	limit           patience.Limit
}

// Close ends the connection. The next check makes another.
func (w *Watcher) Close() {
	if w.transport != nil {
		w.transport.CloseIdleConnections()
		w.transport = nil
	}
}

// Slow reports whether the server has lately needed more than the usual time.
func (w *Watcher) Slow() bool { return w.limit.Slow() }

// badAnswer is a failure that says nothing against the connection.
type badAnswer struct{ error }

// Get is as the function of that name.
func (w *Watcher) Get(ctx context.Context, root string, e *pb.Endpoint, path string) error {
	target := e.GetUrl() + path
	err := w.limit.Do(ctx, timeout, func(ctx context.Context) error {
		if w.transport != nil {
			err := w.get(ctx, target)
			if err == nil || ctx.Err() != nil {
				return err
			}
			// The credentials may have been renewed since the connection was made.
			if renewed, loadErr := w.load(root, e); loadErr == nil && !renewed && errors.As(err, &badAnswer{}) {
				return err
			}
			w.Close()
		}
		if _, err := w.load(root, e); err != nil {
			return err
		}
		w.transport = &http.Transport{
			DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, TLSClientConfig: w.config, TLSHandshakeTimeout: patience.Most * timeout,
		}
		return w.get(ctx, target)
	})
	if err == nil {
		return nil
	}
	if !errors.As(err, &badAnswer{}) {
		w.Close()
	}
	return fmt.Errorf("GET %s: %w", target, err)
}

func (w *Watcher) get(ctx context.Context, target string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target, http.NoBody)
	if err != nil {
		return err
	}
	response, err := w.transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	// The status is the answer. A body that breaks off only shortens the explanation.
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxRead))
	if response.StatusCode == http.StatusOK {
		return nil
	}
	status := fmt.Sprintf("%d %s", response.StatusCode, http.StatusText(response.StatusCode))
	if text := gist(body); text != "" {
		status += ": " + text
	}
	return badAnswer{errors.New(status)}
}

// load reads the endpoint's files, and reports whether they have changed.
func (w *Watcher) load(root string, e *pb.Endpoint) (changed bool, err error) {
	var ca, certificate []byte
	if path := e.GetCaFile(); path != "" {
		if ca, err = regular.Read(filepath.Join(root, path), maxRead); err != nil {
			return false, fmt.Errorf("read the CA: %w", err)
		}
	}
	var certificateErr error
	if path := e.GetCertificateFile(); path != "" {
		certificate, certificateErr = regular.Read(filepath.Join(root, path), maxRead)
	}
	if w.config != nil && certificateErr == nil && string(ca) == w.ca && string(certificate) == w.certificate {
		return false, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if path := e.GetCaFile(); path != "" {
		if config.RootCAs, err = pki.Pool(ca); err != nil {
			return false, fmt.Errorf("%s holds no certificate", path)
		}
	}
	if certificateErr != nil {
		return false, fmt.Errorf("read the client certificate: %w", certificateErr)
	}
	if path := e.GetCertificateFile(); path != "" {
		pair, err := tls.X509KeyPair(certificate, certificate)
		if err != nil {
			return false, fmt.Errorf("load %s: %w", path, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	w.config, w.ca, w.certificate = config, string(ca), string(certificate)
	return true, nil
}

// gist shortens a body: Kubernetes' list of checks, one of its Status objects, etcd's verdict, or any text.
func gist(body []byte) string {
	text := string(body)
	var failed []string
	for line := range strings.Lines(text) {
		if check, ok := strings.CutPrefix(strings.TrimSpace(line), "[-]"); ok {
			failed = append(failed, strings.TrimSuffix(check, ": reason withheld"))
		}
	}
	var object struct{ Message, Reason string }
	switch {
	case len(failed) > 0:
		text = strings.Join(failed, ", ")
	case json.Unmarshal(body, &object) != nil:
	case object.Message != "":
		text = object.Message
	case object.Reason != "":
		text = object.Reason
	}
	if text = strings.Join(strings.Fields(text), " "); len(text) > maxGist {
		text = text[:maxGist] + "…"
	}
	return strings.ToValidUTF8(text, "?")
}
