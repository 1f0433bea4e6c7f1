//go:build lab

package rotation

import (
	"errors"
	"net/http"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

// lifetime is the shortest that a cluster file allows.
const lifetime = time.Minute

func TestCertificatesOfAMinute(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{Name: "expiry", Config: []string{"certificates: {lifetime: 1m, kubeletLifetime: 1m}"}}, 1, 2)
	if c.Step(t, "the cluster returns after everything has expired", returnAfterExpiry) {
		c.Step(t, "no socket presents an expired certificate in three lifetimes", neverExpired)
	}
}

func returnAfterExpiry(t *testing.T, c *cluster.Cluster) {
	c1, w1, removed := c.Node(t, "c1"), c.Node(t, "w1"), c.Node(t, "w2")
	old := bearer(c.Ctl(t, "token", "show", "--reveal"))
	w1.PowerOff(t)
	removed.PowerOff(t)
	// This also ends the token that the two workers have.
	c.Change(t, "node", "remove", "w2", "--compromised")
	expectEverywhere(t, c, "the old token", old, http.StatusUnauthorized)
	cluster.Check(t, cluster.Contains(c.Ctl(t, "token", "show"), "lag", "w1"))
	c1.PowerOff(t)
	time.Sleep(lifetime + time.Second)

	booted := time.Now()
	for _, n := range c.Nodes() {
		n.PowerOn(t)
	}
	for _, name := range []string{"c1", "w1"} {
		cluster.Eventually(t, "the kubelet on "+name+" to renew its Lease", func() error {
			lease, err := c.Kube.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(t.Context(), name, metav1.GetOptions{})
			if err == nil && lease.Spec.RenewTime.Time.Before(booted) {
				err = errors.New("it has not")
			}
			return err
		})
	}
	c.Wait(t, 2)
	t.Logf("the cluster was back after %.0f s", time.Since(booted).Seconds())
	cluster.Check(t, cluster.Contains(removed.ReadFile(t, "/var/log/nodelet.log"), "was removed from the cluster"))
	if _, err := c.Kube.CoreV1().Nodes().Get(t.Context(), "w2", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("the removed node is back: %v", err)
	}
}

func neverExpired(t *testing.T, c *cluster.Cluster) {
	sockets := slices.DeleteFunc(certificates(t, c), func(certificate *pb.CertificateStatus) bool { return certificate.GetSocket() == "" })
	if len(sockets) != 7 {
		t.Fatalf("the sockets are %v", sockets)
	}
	serials := map[*pb.CertificateStatus][]string{}
	for end := time.Now().Add(3 * lifetime); time.Now().Before(end); time.Sleep(time.Second) {
		for _, socket := range sockets {
			asked := time.Now()
			leaf := served(t, c.Node(t, socket.GetNode()), socket.GetSocket())
			if leaf == nil {
				continue
			}
			if asked.After(leaf.NotAfter) {
				t.Fatalf("%s on %s presents a certificate that expired at %s", socket.GetComponent(), socket.GetNode(), leaf.NotAfter)
			}
			serials[socket] = slices.Compact(append(serials[socket], leaf.SerialNumber.String()))
		}
	}
	for _, socket := range sockets {
		if len(serials[socket]) < 3 {
			t.Errorf("%s on %s was seen with %d certificates", socket.GetComponent(), socket.GetNode(), len(serials[socket]))
		}
	}
}
