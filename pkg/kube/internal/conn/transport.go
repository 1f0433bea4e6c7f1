package conn

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"k8s.io/client-go/util/connrotation"

	"github.com/eyewall-k8s/eyewall/pkg/pki"
)

// Credentials are in PEM. Certificate and Key may be the same bytes, or both empty.
type Credentials struct {
	CA, Certificate, Key []byte
	// ServerName, if set, is what the apiserver's certificate must have, in place of the address that is called.
	ServerName string
}

func (c Credentials) equal(other Credentials) bool {
	return bytes.Equal(c.CA, other.CA) && bytes.Equal(c.Certificate, other.Certificate) && bytes.Equal(c.Key, other.Key)
}

// transport moves new requests to a new connection when the credentials change, and lets those
// under way finish. client-go's own takes up to five minutes to notice a new file, and the
// apiserver checks the certificate of an open connection again on every request.
type transport struct {
	load   func() (Credentials, error)
	dialer *connrotation.Dialer
	detour Detour

	mu      sync.Mutex
	loaded  Credentials
	current *http.Transport
}

func newTransport(load func() (Credentials, error)) *transport {
	return &transport{load: load, dialer: connrotation.NewDialer((&net.Dialer{Timeout: probeTimeout}).DialContext)}
}

func (t *transport) refresh() error {
	credentials, err := t.load()
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.current != nil && credentials.equal(t.loaded) {
		return nil
	}
	roots, err := pki.Pool(credentials.CA)
	if err != nil {
		return errors.New("the Kubernetes CA file holds no certificate")
	}
	config := &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12, ServerName: credentials.ServerName}
	if len(credentials.Certificate) > 0 {
		pair, err := tls.X509KeyPair(credentials.Certificate, credentials.Key)
		if err != nil {
			return fmt.Errorf("load the client certificate for Kubernetes: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if t.current != nil {
		t.current.CloseIdleConnections()
	}
	t.loaded = credentials
	t.current = &http.Transport{
		DialContext:         t.dialer.DialContext,
		TLSClientConfig:     config,
		TLSHandshakeTimeout: requestTimeout,
		ForceAttemptHTTP2:   true,
		// Closes a connection with old credentials soon after its last watch ends.
		IdleConnTimeout: 30 * time.Second,
		// A watch on a dead connection looks like an idle one unless somebody pings.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 2 * probeTimeout, PingTimeout: 2 * probeTimeout},
	}
	return nil
}

// send makes the request, and gives it a deadline unless it is a watch.
func (t *transport) send(request *http.Request) (*http.Response, error) {
	t.mu.Lock()
	current := t.current
	t.mu.Unlock()

	var ctx context.Context
	var cancel context.CancelFunc
	if request.URL.Query().Has("watch") {
		ctx, cancel = context.WithCancel(request.Context())
	} else {
		ctx, cancel = context.WithTimeout(request.Context(), requestTimeout)
	}
	request = request.Clone(ctx)
	request.Header.Set("User-Agent", "eyewall")
	response, err := current.RoundTrip(request)
	if err != nil {
		cancel()
		return nil, err
	}
	response.Body = cancelOnClose{response.Body, cancel}
	return response, nil
}

type cancelOnClose struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (c cancelOnClose) Close() error {
	defer c.cancel()
	return c.ReadCloser.Close()
}
