//go:build lab

package gates

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/lab"
)

// serveRegistry has the probe as probe:1, for those who know the current password. It returns its name and its CA.
func serveRegistry(t *testing.T, c *cluster.Cluster, password *atomic.Value) (host, ca string) {
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	open := httptest.NewServer(store)
	defer open.Close()
	image, err := lab.StandIn(t.Context(), lab.ProbeImage)
	cluster.Check(t, err)
	tag, err := name.NewTag(open.Listener.Addr().String() + "/probe:1")
	cluster.Check(t, err)
	cluster.Check(t, remote.Write(tag, image))

	gateway, _ := c.Lab.Gateway()
	host = net.JoinHostPort(gateway.String(), "5000")
	chain, key, err := certutil.GenerateSelfSignedCertKey(gateway.String(), nil, nil)
	cluster.Check(t, err)
	certificate, err := tls.X509KeyPair(chain, key)
	cluster.Check(t, err)
	listener, err := c.Lab.Listen("tcp", host)
	cluster.Check(t, err)
	server := &httptest.Server{Listener: listener, TLS: &tls.Config{Certificates: []tls.Certificate{certificate}}, Config: &http.Server{
		ErrorLog: log.New(io.Discard, "", 0),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, given, _ := r.BasicAuth(); given != password.Load() {
				w.Header().Set("WWW-Authenticate", `Basic realm="lab"`)
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			store.ServeHTTP(w, r)
		}),
	}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return host, string(chain)
}

func TestAChangeOfRegistriesMustWork(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs a cluster of its own")
	}
	c := cluster.Start(t, cluster.Options{Name: "registries"}, 1, 0)
	var password atomic.Value
	password.Store("the first")
	host, ca := serveRegistry(t, c, &password)
	c1, entry := c.Node(t, "c1"), "registries."+host
	login := []string{entry + ".ca=" + ca, entry + ".username=u", entry + ".password=the first"}
	pulls := func(t *testing.T, name, from string) {
		pod := cluster.WebPod(name, "c1")
		pod.Spec.Containers[0].Image, pod.Spec.Containers[0].ImagePullPolicy = from+"/probe:1", corev1.PullAlways
		_, err := c.Kube.CoreV1().Pods(metav1.NamespaceDefault).Create(t.Context(), pod, metav1.CreateOptions{})
		cluster.Check(t, err)
		c.RunPod(t, name, "c1")
	}

	c.Step(t, "a runtime without the setting", func(t *testing.T, c *cluster.Cluster) {
		const file, table = "/etc/containerd/config.toml", `[plugins."io.containerd.cri.v1.images".registry]`
		const setting = `config_path = "/etc/containerd/certs.d"`
		restartWith := func(text string) {
			c1.WriteFile(t, file, text)
			c1.PowerCycle(t)
			c.Wait(t, 1)
		}
		// A lab host begins with the setting.
		with := c1.ReadFile(t, file)
		restartWith(strings.Replace(with, setting, "", 1))
		cluster.Check(t, cluster.Contains(c1.Must(t, "nodelet", "preflight"), table, setting))
		reverted(t, c, []string{"on c1", table, setting}, login...)
		restartWith(with)
	})
	c.Step(t, "no CA, and a wrong password", func(t *testing.T, c *cluster.Cluster) {
		reverted(t, c, []string{host, "does not trust"}, login[1:]...)
		reverted(t, c, []string{host, "refuses the password"}, login[0], login[1], entry+".password=wrong")
	})
	c.Step(t, "a pod pulls with the password, and at once with a new one", func(t *testing.T, c *cluster.Cluster) {
		c.Change(t, append([]string{"config", "set"}, login...)...)
		pulls(t, "first", host)
		password.Store("the second")
		c.Change(t, "config", "set", entry+".password=the second")
		pulls(t, "second", host)
	})
	c.Step(t, "a pod pulls through a mirror", func(t *testing.T, c *cluster.Cluster) {
		c.Change(t, "config", "set", "registries.upstream.invalid.mirrors="+host)
		pulls(t, "mirrored", "upstream.invalid")
	})
	c.Step(t, "a removal leaves no file", func(t *testing.T, c *cluster.Cluster) {
		c.Change(t, "config", "set", "registries=null")
		if left, _ := os.ReadDir(c1.Path("/etc/containerd/certs.d")); len(left) > 0 {
			t.Errorf("it left %v", left)
		}
		if _, err := os.Stat(c1.Path("/var/lib/kubelet/config.json")); err == nil {
			t.Error("the kubelet still has the password")
		}
	})
}
