//go:build lab

package e2e

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

func logsAndExec(t *testing.T, c *cluster.Cluster) {
	c1 := c.Node(t, "c1")
	if addresses, err := c1.Try(t.Context(), "probe", "lookup", "w1"); err == nil {
		t.Fatalf("w1 resolves to %s on the controller, so this would prove nothing", addresses)
	}
	expectText(t, procFile(t, c1, bundle.APIServer, "cmdline"), "--kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname\x00")
	c.RunPod(t, "web", "w1")
	c.ExpectProbe(t, "web 127.0.0.1", "web", "get", "http://127.0.0.1:8080/by-exec")
	cluster.Eventually(t, "the request in the pod's log", func() error {
		logs, err := c.TryKubectl(t.Context(), "logs", "web")
		return errors.Join(err, cluster.Contains(logs, "path=/by-exec"))
	})
}

// impostorKubelet registers a Node whose kubelet is a server of the test's. Its certificate has the
// right address, so only a check of the signer can tell it from a real one.
func impostorKubelet(t *testing.T, c *cluster.Cluster) {
	const name = "impostor"
	address, _ := c.Lab.Gateway()
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey(address.String(), nil, nil)
	cluster.Check(t, err)
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	cluster.Check(t, err)
	listener, err := c.Lab.Listen("tcp", address.String()+":0")
	cluster.Check(t, err)
	server := &httptest.Server{Listener: listener, TLS: &tls.Config{Certificates: []tls.Certificate{pair}}, Config: &http.Server{
		Handler:  http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "forged") }),
		ErrorLog: log.New(io.Discard, "", 0),
	}}
	server.StartTLS()
	defer server.Close()

	_, err = c.Kube.CoreV1().Nodes().Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: name, Effect: corev1.TaintEffectNoSchedule}}},
		Status: corev1.NodeStatus{
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address.String()}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(listener.Addr().(*net.TCPAddr).Port)}},
		},
	}, metav1.CreateOptions{})
	cluster.Check(t, err)
	defer c.Kubectl(t, "delete", "--force", "--ignore-not-found", "pod/"+name, "node/"+name)
	pod := cluster.WebPod(name, name)
	pod.Spec.NodeName = name
	_, err = c.Kube.CoreV1().Pods(metav1.NamespaceDefault).Create(t.Context(), pod, metav1.CreateOptions{})
	cluster.Check(t, err)

	_, err = c.TryKubectl(t.Context(), "logs", name)
	cluster.Check(t, refused(err, "certificate signed by unknown authority"))
	_, err = c.TryProbe(t.Context(), name, "sleep")
	cluster.Check(t, refused(err, "certificate signed by unknown authority"))
}

// kubeletLifetime gives a renewal 36 to 132 seconds after each issue: the signer backdates a
// certificate by five minutes, and a kubelet renews at 70 to 90% of the whole span.
const kubeletLifetime = 3 * time.Minute

const w1User = "system:node:w1"

// issuedToW1 returns the requests for which w1's kubelet got a client certificate.
func issuedToW1(t *testing.T, c *cluster.Cluster) ([]certificatesv1.CertificateSigningRequest, error) {
	requests, err := c.Kube.CertificatesV1().CertificateSigningRequests().List(t.Context(), metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(requests.Items, func(request certificatesv1.CertificateSigningRequest) bool {
		issued, err := cert.ParseCertsPEM(request.Status.Certificate)
		return err != nil || issued[0].Subject.CommonName != w1User
	}), nil
}

func kubeletBootstraps(t *testing.T, c *cluster.Cluster) {
	secrets := c.Kubectl(t, "-n", system, "get", "secrets", "--field-selector", "type=bootstrap.kubernetes.io/token", "-o", "name")
	expectText(t, secrets, "bootstrap-token-")
	requests, err := issuedToW1(t, c)
	cluster.Check(t, err)
	i := slices.IndexFunc(requests, func(request certificatesv1.CertificateSigningRequest) bool {
		return slices.Contains(request.Spec.Groups, "system:bootstrappers")
	})
	if i < 0 {
		t.Fatalf("none of w1's %d certificates was asked for with the bootstrap token", len(requests))
	}
	issued, err := cert.ParseCertsPEM(requests[i].Status.Certificate)
	cluster.Check(t, err)
	if span := issued[0].NotAfter.Sub(issued[0].NotBefore); span != kubeletLifetime+5*time.Minute {
		t.Errorf("the certificate spans %s", span)
	}
}

func kubeletRenews(t *testing.T, c *cluster.Cluster) {
	cluster.Eventually(t, "w1 to hold a certificate that it asked for under its own name", func() error {
		held, readErr := c.Node(t, "w1").Try(t.Context(), "cat", bundle.KubeletClientCertificate)
		requests, err := issuedToW1(t, c)
		if !slices.ContainsFunc(requests, func(request certificatesv1.CertificateSigningRequest) bool {
			return request.Spec.Username == w1User && strings.Contains(held, string(request.Status.Certificate))
		}) {
			return errors.Join(readErr, err, fmt.Errorf("none of its %d certificates is that", len(requests)))
		}
		return nil
	})
	c.RunPod(t, "after-renewal", "w1")
}
