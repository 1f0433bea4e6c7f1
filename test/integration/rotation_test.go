package integration

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/layout"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

func TestKeysAreRotatedBesideARealAPIServer(t *testing.T) {
	t.Parallel()
	k := startKubernetes(t, loopback.New(t), loopback.ClusterFile(""), bundle.Etcd, bundle.APIServer)
	t.Run("bad requests are refused", func(t *testing.T) {
		k.Ctl("rotate", "ca", "front-proxy").Fails(t, "aggregation, etcd, eyewall, kubernetes")
		k.Ctl("rotate", "ca", "etcd", "--keep-old", "-1h").Fails(t)
		k.Ctl("rotate", "ca", "etcd").Fails(t, "restart etcd, kube-apiserver", "has an outage", "--yes")
		k.Ctl("rotate", "ca", "kubernetes", "--plan").OK(t).Prints(t, "every kubeconfig made before stops working", "restart them afterwards")
		if list := k.Ctl("operation", "list").OK(t).Stdout; strings.Contains(list, "rotate") {
			t.Errorf("a rotation began:\n%s", list)
		}
	})
	t.Run("the list shows what sockets serve", k.renewLeaves)
	t.Run("legacy tokens are listed", func(t *testing.T) {
		_, err := k.admin.CoreV1().Secrets(system).Create(t.Context(), &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: "old-style", Annotations: map[string]string{corev1.ServiceAccountNameKey: "default"}},
			Type:       corev1.SecretTypeServiceAccountToken,
		}, metav1.CreateOptions{})
		check(t, err)
		k.Ctl("rotate", "service-account-key", "--plan").OK(t).Prints(t, "after an overlap of 25h", "kube-system/old-style")
	})
	t.Run("the old encryption key stays until a clean pass", k.rewriteSecrets)
	t.Run("a long overlap holds up nothing, and can be cut short", func(t *testing.T) {
		k.Ctl("rotate", "ca", "aggregation", "--keep-old", "7d", "--yes").OK(t).Prints(t, "waiting", "The old one is dropped in 6d23h")
		k.Ctl("wait", "--for", "converged").OK(t)
		k.Ctl("operation", "abort", "--yes").Fails(t, "cannot be undone")
		k.Ctl("rotate", "ca", "aggregation", "--keep-old", "0", "--yes").OK(t).Prints(t, "succeeded")
	})
}

func (k *kube) renewLeaves(t *testing.T) {
	socket := net.JoinHostPort(k.controller.Address, fmt.Sprint(bundle.APIServerPort))
	listed := func() (found *pb.CertificateStatus) {
		loopback.Eventually(t, "the apiserver's certificate is served", func() error {
			list := &pb.ListCertificatesResponse{}
			k.Ctl("cert", "list", "-o", "json").Decode(t, list)
			for _, found = range list.GetCertificates() {
				if found.GetSocket() == socket && found.GetState() == pb.CertificateState_CERTIFICATE_STATE_SERVED {
					return nil
				}
			}
			return fmt.Errorf("the list is %v", list)
		})
		return found
	}
	before := listed()
	k.Ctl("rotate", "certs", "--yes").OK(t)
	conn, err := (&tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true}}).DialContext(t.Context(), "tcp", socket)
	check(t, err)
	defer conn.Close()
	live := conn.(*tls.Conn).ConnectionState().PeerCertificates[0]
	after := listed()
	if after.GetSerial() == before.GetSerial() || after.GetSerial() != live.SerialNumber.Text(16) ||
		!after.GetExpireTime().AsTime().Equal(live.NotAfter) {
		t.Errorf("the list went from %v to %v, and the socket serves %x", before, after, live.SerialNumber)
	}
	// The scheduler does not run here.
	k.Ctl("cert", "list").OK(t).Prints(t, "unanswered", "stored", "eyewall-ca-")
}

// interfere calls a function while Kubernetes admits controlplane-d's update of a Secret: after the
// Secret was read, and before it is stored. The function says whether to allow the update.
func (k *kube) interfere(t *testing.T, allow func(secret string) bool) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) == nil {
			allowed := review.Request.UserInfo.Username != "eyewall:controlplane-d" || allow(review.Request.Name)
			review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: allowed}
			_ = json.NewEncoder(w).Encode(review)
		}
	}))
	t.Cleanup(server.Close)
	webhooks := k.admin.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	_, err := webhooks.Create(t.Context(), &registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "interfere"},
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name: "interfere.example.com", SideEffects: new(registrationv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
			ClientConfig: registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: pki.EncodeCertificate(server.Certificate())},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Update},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"secrets"}},
			}},
		}},
	}, metav1.CreateOptions{})
	check(t, err)
}

func (k *kube) rewriteSecrets(t *testing.T) {
	secrets := k.admin.CoreV1().Secrets(metav1.NamespaceDefault)
	secret := func(name, value string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: map[string]string{"key": value}}
	}
	// There are more than fit one page of the leader's pass.
	want := map[string]string{"changed": "before", "deleted": "before", "refused": "before"}
	for i := range 60 {
		want[fmt.Sprint("plain-", i)] = fmt.Sprint(i)
	}
	for name, value := range want {
		_, err := secrets.Create(t.Context(), secret(name, value), metav1.CreateOptions{})
		check(t, err)
	}
	backup, passphrase := filepath.Join(k.Dir, "before.age"), k.File(t, "passphrase", "correct horse")
	k.Ctl("backup", backup, "--passphrase-file", passphrase).OK(t)
	backedUp := maps.Clone(want)

	var changes, deletions atomic.Int32
	var released atomic.Bool
	k.interfere(t, func(name string) bool {
		var err error
		switch {
		case name == "changed" && changes.Add(1) == 1:
			_, err = secrets.Update(t.Context(), secret(name, "after"), metav1.UpdateOptions{})
		case name == "deleted" && deletions.Add(1) == 1:
			err = secrets.Delete(t.Context(), name, metav1.DeleteOptions{})
		}
		if err != nil {
			// The apiserver was restarting. The next pass comes here again.
			map[string]*atomic.Int32{"changed": &changes, "deleted": &deletions}[name].Store(0)
		}
		return err == nil && (name != "refused" || released.Load())
	})
	keys := func() string {
		file, err := os.ReadFile(k.controller.Path(bundle.PKIDir + "/kube-apiserver/encryption.yaml"))
		check(t, err)
		return string(file)
	}
	ctl := k.Start(t, "ctl", loopback.Command{Program: "ctl", Args: []string{"rotate", "encryption-key", "--yes"}})
	ctl.AwaitLog(t, "the Secret default/refused, whose update Kubernetes refuses with status 400")
	expectIn(t, keys(), "generation-1", "generation-2")
	if released.Store(true); ctl.Wait(t) != 0 || strings.Contains(keys(), "generation-1") {
		t.Fatalf("the old key has not gone:\n%s", ctl.Log())
	}
	want["changed"] = "after"
	delete(want, "deleted")
	// The apiserver that has the new key alone must be the one that answers.
	k.kubelet.AwaitCurrent(t, bundle.APIServer)
	k.expectSecrets(t, want)

	restored := &kube{Cluster: loopback.New(t)}
	h := restored.Host(t, "c2")
	h.RunControlPlane("restore", backup, "--passphrase-file", passphrase, "--name", h.Name, "--address", h.Address).OK(t)
	restored.Credentials = filepath.Join(h.DataDir(), layout.AdminFile)
	h.StartControlPlane(t)
	h.StartNodelet(t)
	h.StartKubelet(t, bundle.Etcd, bundle.APIServer)
	restored.Status(t)
	restored.admin = kubernetes.NewForConfigOrDie(restored.Kubeconfig(t, "admin"))
	restored.expectSecrets(t, backedUp)
}

func (k *kube) expectSecrets(t *testing.T, want map[string]string) {
	t.Helper()
	var list *corev1.SecretList
	loopback.Eventually(t, "the Secrets can be read", func() (err error) {
		list, err = k.admin.CoreV1().Secrets(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{})
		return err
	})
	got := map[string]string{}
	for _, secret := range list.Items {
		got[secret.Name] = string(secret.Data["key"])
	}
	if !maps.Equal(got, want) {
		t.Errorf("the Secrets are %v, want %v", got, want)
	}
}

func TestLeafCertificatesRenewByThemselves(t *testing.T) {
	t.Parallel()
	c := loopback.New(t)
	c1 := c.Found(t, "c1", loopback.ClusterFile("certificates: {lifetime: 1m}"))
	w1 := c.Worker(t, "w1")
	c.Converge(t, 2)
	sameManifests := unchanged(t, c1.Path(manifestDir))

	first := map[string]*big.Int{}
	loopback.Eventually(t, "every certificate is renewed", func() error {
		var waiting []error
		for _, path := range append(leaves(t, c1.Root), leaves(t, w1.Root)...) {
			now := time.Now()
			leaf, err := loadPair(path)
			check(t, err)
			if now.After(leaf.NotAfter) {
				t.Fatalf("%s expired at %s", path, leaf.NotAfter)
			}
			if first[path] == nil {
				first[path] = leaf.SerialNumber
			}
			if first[path].Cmp(leaf.SerialNumber) == 0 {
				waiting = append(waiting, fmt.Errorf("%s lasts until %s", path, leaf.NotAfter))
			}
		}
		return errors.Join(waiting...)
	})
	sameManifests()
}
