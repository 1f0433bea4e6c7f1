package kube

import (
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func (a *applier) awaitAPIError(text string) {
	a.c.Helper()
	a.await("the error "+text, func(s *pb.ApplierStatus) bool { return strings.Contains(s.GetApiError(), text) })
}

// front passes requests on to the real apiserver, unless intercept answers them.
type front struct {
	url         string
	connections atomic.Int32
}

func (c *cluster) newFront(intercept func(http.ResponseWriter, *http.Request) bool) *front {
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(c.server.url())))
	proxy.Transport = must(rest.TransportFor(c.server.config))
	proxy.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	f := &front{}
	pair := c.server.ca.issue("front")
	server := &httptest.Server{
		Listener: listen(), EnableHTTP2: true,
		TLS: &tls.Config{Certificates: []tls.Certificate{must(tls.X509KeyPair(pair, pair))}, MinVersion: tls.VersionTLS12},
		Config: &http.Server{
			ReadHeaderTimeout: timeout,
			Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if !intercept(w, r) {
					proxy.ServeHTTP(w, r)
				}
			}),
			ConnState: func(_ net.Conn, state http.ConnState) {
				if state == http.StateNew {
					f.connections.Add(1)
				}
				if state == http.StateClosed {
					f.connections.Add(-1)
				}
			},
		},
	}
	server.StartTLS()
	c.Cleanup(server.Close)
	f.url = server.URL
	return f
}

func TestCredentialsAreReadAgainWhenTheyChange(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	caFile, certificateFile := filepath.Join(a.root, a.endpoint.GetCaFile()), filepath.Join(a.root, a.endpoint.GetCertificateFile())
	c.ok(os.Remove(certificateFile))
	writeFile(caFile, newAuthority().pem)
	a.set(c.addon("app", configMap("settings", "1")))
	a.awaitAPIError("read the applier's certificate")
	writeFile(certificateFile, newAuthority().issue("stranger"))
	a.awaitAPIError("unknown authority")
	writeFile(caFile, append(newAuthority().pem, c.server.ca.pem...))
	a.renew()
	a.awaitAvailable("app")

	a.renew()
	c.eventually("a write with the renewed certificate", func() bool {
		if status := a.Status(); status.GetApiError() != "" || !addonIn(status, "app").GetAvailable() {
			t.Fatalf("a renewal disturbed the status: %v", status)
		}
		a.set(c.addon("app", configMap("settings", "1")))
		return a.writes() > 0
	})
}

func TestANodeThatIsNotTheApplierHoldsNoConnection(t *testing.T) {
	c := newCluster(t)
	f := c.newFront(func(http.ResponseWriter, *http.Request) bool { return false })
	a := c.newApplier()
	a.endpoint.Url = f.url
	a.apply(c.addon("app", configMap("settings", "1")))
	if f.connections.Load() == 0 {
		t.Fatal("the applier works without a connection")
	}
	a.Set(a.version, nil)
	c.eventually("all connections closed", func() bool { return f.connections.Load() == 0 })
	a.apply(c.addon("app", configMap("settings", "2")))
}

// A real apiserver is in these states for only a moment, so the front draws them out.
func TestNothingIsAppliedUntilTheAPIServerIsReadyAndHasTheInventory(t *testing.T) {
	c := newCluster(t)
	var ready, hasKubeSystem atomic.Bool
	f := c.newFront(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/readyz" && !ready.Load() {
			http.Error(w, "[+]ping ok\n[-]etcd failed: reason withheld\n", http.StatusInternalServerError)
			return true
		}
		if strings.Contains(r.URL.Path, "/kube-system/") && !hasKubeSystem.Load() {
			http.NotFound(w, r)
			return true
		}
		return false
	})
	a := c.newApplier()
	a.endpoint.Url = f.url
	a.set(c.addon("app", configMap("settings", "1")))
	a.awaitAPIError("failing checks: etcd")
	ready.Store(true)
	a.awaitAddon("app", pending, "kube-system/eyewall-inventory")
	c.wantExists(false, configMap("settings", ""))
	hasKubeSystem.Store(true)
	a.awaitAvailable("app")
	ready.Store(false)
	a.awaitAPIError("failing checks: etcd")
}

func TestAMomentOfOverloadDoesNotStartTheWorkOver(t *testing.T) {
	c := newCluster(t)
	var overloaded atomic.Bool
	var watches atomic.Int32
	f := c.newFront(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Query().Has("watch") {
			watches.Add(1)
		}
		if r.URL.Path != "/readyz" || !overloaded.Load() {
			return false
		}
		http.Error(w, "[-]etcd failed: reason withheld\n", http.StatusInternalServerError)
		return true
	})
	a := c.newApplier()
	a.endpoint.Url = f.url
	object := configMap("settings", "1")
	a.apply(c.addon("app", object))
	// A repair shows that the watches are in place.
	repair := func() {
		a.repairs("ConfigMap $NS/settings", "was deleted", func() { c.delete(object) }, func() bool { return c.get(object) != nil })
	}
	repair()
	before := watches.Load()

	overloaded.Store(true)
	a.awaitAPIError("failing checks: etcd")
	overloaded.Store(false)
	a.awaitAvailable("app")
	repair()
	if after := watches.Load(); before == 0 || after != before {
		t.Errorf("the applier had begun %d watches, and has now begun %d", before, after)
	}
}
