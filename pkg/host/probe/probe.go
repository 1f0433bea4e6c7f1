// Package probe asks a component's health endpoint whether it is well.
//
// The function Get reads the credentials from disk and makes a new connection, so it follows a rotation at
// once and never mistakes an old process for a new one. A Watcher keeps its connection until a check fails.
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
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// dialTimeout allows for one lost SYN, which is sent again after a second.
	dialTimeout = 1500 * time.Millisecond
	// timeout outlasts the two seconds that the apiserver gives its etcd check, so that the answer
	// names that check.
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

// Watcher keeps its connection for as long as the answers are good, since a handshake every few
// seconds from every node would be much of an apiserver's work. Its zero value is ready for one goroutine.
type Watcher struct{ transport *http.Transport }

// Close ends the connection.
func (w *Watcher) Close() {
	if w.transport != nil {
		w.transport.CloseIdleConnections()
		w.transport = nil
	}
}

// Get is as the function of that name.
func (w *Watcher) Get(ctx context.Context, root string, e *pb.Endpoint, path string) error {
	target, reused := e.GetUrl()+path, w.transport != nil
	err := w.get(ctx, root, e, target)
	if err == nil {
		return nil
	}
	// The credentials may have been renewed since the connection was made.
	if w.Close(); reused && !errors.Is(err, context.DeadlineExceeded) {
		return w.Get(ctx, root, e, path)
	}
	return fmt.Errorf("GET %s: %w", target, err)
}

func (w *Watcher) get(ctx context.Context, root string, e *pb.Endpoint, target string) error {
	if w.transport == nil {
		config, err := tlsConfig(root, e)
		if err != nil {
			return err
		}
		w.transport = &http.Transport{
			DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, TLSClientConfig: config, TLSHandshakeTimeout: timeout,
		}
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target, http.NoBody)
	if err != nil {
		return err
	}
	response, err := w.transport.RoundTrip(request)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no answer in time: %w", err)
	}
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
	return errors.New(status)
}

func tlsConfig(root string, e *pb.Endpoint) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if path := e.GetCaFile(); path != "" {
		data, err := regular.Read(filepath.Join(root, path), maxRead)
		if err != nil {
			return nil, fmt.Errorf("read the CA: %w", err)
		}
		if config.RootCAs, err = pki.Pool(data); err != nil {
			return nil, fmt.Errorf("%s holds no certificate", path)
		}
	}
	if path := e.GetCertificateFile(); path != "" {
		data, err := regular.Read(filepath.Join(root, path), maxRead)
		if err != nil {
			return nil, fmt.Errorf("read the client certificate: %w", err)
		}
		pair, err := tls.X509KeyPair(data, data)
		if err != nil {
			return nil, fmt.Errorf("load %s: %w", path, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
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
