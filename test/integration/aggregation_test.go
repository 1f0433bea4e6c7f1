package integration

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"

	"github.com/eyewall-k8s/eyewall/test/loopback"
)

// caller is what an extension server learns of a request.
type caller struct {
	Proxy, User string
	Groups      []string
}

func aggregationIsOffUntilEnabled(t *testing.T, k *kube) {
	// Extension servers learn from this ConfigMap whom to believe.
	var published map[string]string
	fetch := func() error {
		settings, err := k.admin.CoreV1().ConfigMaps(system).Get(t.Context(), "extension-apiserver-authentication", metav1.GetOptions{})
		published = settings.Data
		return err
	}
	const caKey = "requestheader-client-ca-file"
	loopback.Eventually(t, "the apiserver publishes its authentication", fetch)
	if published[caKey] != "" {
		t.Fatal("a front proxy is trusted by default")
	}

	k.Ctl("component", "enable", "aggregation", "--yes").OK(t)
	loopback.Eventually(t, "the apiserver publishes the front proxy's CA", func() error {
		if err := fetch(); err != nil || published[caKey] != "" {
			return err
		}
		return errors.New("it has none")
	})
	if published[caKey] == published["client-ca-file"] || published["requestheader-allowed-names"] != `["front-proxy-client"]` {
		t.Errorf("want a CA of its own and one allowed name: %v", published)
	}

	address := k.Address(201)
	port := serveExtension(t, address, published[caKey])
	_, err := k.admin.CoreV1().Services("default").Create(t.Context(), &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "extension"},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: address},
	}, metav1.CreateOptions{})
	check(t, err)
	_, err = k.dynamic.Resource(schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}).
		Create(t.Context(), &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": map[string]any{"name": "v1.echo.example.com"},
			"spec": map[string]any{
				"group": "echo.example.com", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100, "insecureSkipTLSVerify": true,
				"service": map[string]any{"namespace": "default", "name": "extension", "port": port},
			},
		}}, metav1.CreateOptions{})
	check(t, err)

	client := kubernetes.NewForConfigOrDie(k.Kubeconfig(t, "user", "jo", "--group", "dev")).RESTClient()
	loopback.Eventually(t, "the extension server names its caller", func() error {
		body, err := client.Get().AbsPath("/apis/echo.example.com/v1").SetHeader("X-Remote-User", "someone-else").DoRaw(t.Context())
		if err != nil {
			return fmt.Errorf("%w: %s", err, body)
		}
		var got caller
		check(t, json.Unmarshal(body, &got))
		if got.Proxy != "front-proxy-client" || got.User != "jo" || !slices.Contains(got.Groups, "dev") {
			t.Errorf("the extension server saw %+v", got)
		}
		return nil
	})
}

// serveExtension answers each client of a CA with what it knows of the caller, and returns its port.
func serveExtension(t *testing.T, address, ca string) int {
	t.Helper()
	listener, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp", address+":0")
	check(t, err)
	server := &httptest.Server{
		Listener: listener,
		TLS:      &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()},
		Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_ = json.NewEncoder(w).Encode(caller{
				r.TLS.PeerCertificates[0].Subject.CommonName, r.Header.Get("X-Remote-User"), r.Header.Values("X-Remote-Group"),
			})
		})},
	}
	server.TLS.ClientCAs.AppendCertsFromPEM([]byte(ca))
	server.StartTLS()
	t.Cleanup(server.Close)
	return listener.Addr().(*net.TCPAddr).Port
}
