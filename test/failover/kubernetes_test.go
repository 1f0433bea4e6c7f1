package failover

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

const system = metav1.NamespaceSystem

// kube returns a client of this controller's own apiserver, once that is ready.
func (h *controller) kube(t *testing.T, admin *rest.Config) *kubernetes.Clientset {
	t.Helper()
	config := rest.CopyConfig(admin)
	config.Host = "https://" + net.JoinHostPort(h.Address, "6443")
	client := kubernetes.NewForConfigOrDie(config)
	loopback.Eventually(t, "the apiserver on "+h.Name+" is ready", func() error {
		return client.RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error()
	})
	return client
}

func awaitCoreDNS(t *testing.T, client *kubernetes.Clientset, replicas int32) {
	t.Helper()
	loopback.Eventually(t, fmt.Sprintf("CoreDNS has %d replicas", replicas), func() error {
		deployment, err := client.AppsV1().Deployments(system).Get(t.Context(), "coredns", metav1.GetOptions{})
		if err == nil && *deployment.Spec.Replicas != replicas {
			return fmt.Errorf("it has %d", *deployment.Spec.Replicas)
		}
		return err
	})
}

func TestAddonsFollowTheControllers(t *testing.T) {
	c := newCluster(t, bundle.Etcd, bundle.APIServer)
	c1 := c.found(t, "")
	admin := c.Kubeconfig(t, "admin")
	awaitCoreDNS(t, c1.kube(t, admin), 1)
	c2, c3 := c.join(t, "c2", c1), c.join(t, "c3", c1)
	c.settle(t, c1, c2, c3)
	client := c2.kube(t, admin)
	c3.kube(t, admin)
	awaitCoreDNS(t, client, 3)
	if starts := c1.kubelet.Starts(bundle.Etcd); starts != 1 {
		t.Errorf("growth started the founder's etcd %d times", starts)
	}

	t.Log("CoreDNS is disabled while the applier, whose cache still has it, is down")
	if name := applier(c.Status(t)); name != "c1" {
		t.Fatalf("the applier is %q", name)
	}
	c1.powerOff()
	began := time.Now()
	c.AwaitStatus(t, "the applier has moved", func(s *pb.Status) bool { return !s.GetStale() && applier(s) != "c1" })
	t.Logf("the applier moved after %s", time.Since(began))
	c.Ctl("component", "disable", "coredns", "--yes").OK(t)
	deployments, configMaps := client.AppsV1().Deployments(system), client.CoreV1().ConfigMaps(system)
	loopback.Eventually(t, "CoreDNS is gone", func() error {
		return errors.Join(
			expect.Gone(deployments.Get(t.Context(), "coredns", metav1.GetOptions{})),
			expect.Gone(configMaps.Get(t.Context(), "coredns", metav1.GetOptions{})),
		)
	})
	theirs, err := configMaps.Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "coredns"}, Data: map[string]string{"Corefile": "a user's"},
	}, metav1.CreateOptions{})
	check(t, err)
	list, err := deployments.List(t.Context(), metav1.ListOptions{})
	check(t, err)
	events, err := deployments.Watch(t.Context(), metav1.ListOptions{ResourceVersion: list.ResourceVersion})
	check(t, err)
	defer events.Stop()

	// With no leader to correct it, the old applier acts on its cache alone.
	c2.ControlPlane.Stop(t)
	c3.ControlPlane.Stop(t)
	c1.kubelet = c1.StartKubelet(t, c.pods...)
	c1.kube(t, admin)
	c1.StartNodelet(t)
	loopback.Eventually(t, "the old applier backs off", func() error {
		if r := c1.RunNodelet("status", "-o", "json"); !strings.Contains(r.Stdout, "backing off") {
			return errors.New(r.String())
		}
		return nil
	})
	for _, h := range []*controller{c1, c2, c3} {
		h.StartControlPlane(t)
	}
	c.settle(t, c1, c2, c3)

	select {
	case event := <-events.ResultChan():
		deployment, _ := event.Object.(*appsv1.Deployment)
		t.Errorf("the watch of Deployments has the event %q for %v", event.Type, deployment)
	default:
	}
	check(t, expect.Gone(deployments.Get(t.Context(), "coredns", metav1.GetOptions{})))
	if now, err := configMaps.Get(t.Context(), "coredns", metav1.GetOptions{}); err != nil || now.ResourceVersion != theirs.ResourceVersion {
		t.Errorf("the user's ConfigMap is now %v, %v", now, err)
	}
}

func TestRestoreKeepsKubernetesObjects(t *testing.T) {
	c := newCluster(t, bundle.Etcd, bundle.APIServer)
	old := c.found(t, "")
	admin := c.Kubeconfig(t, "admin")
	secrets := old.kube(t, admin).CoreV1().Secrets(system)
	kept, err := secrets.Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "kept"}, StringData: map[string]string{"key": "value"},
	}, metav1.CreateOptions{})
	check(t, err)
	c.Ctl("wait", "--for", "converged", "--timeout", "110s").OK(t)
	path := c.backUp(t)
	_, err = secrets.Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "lost"}}, metav1.CreateOptions{})
	check(t, err)
	c.Ctl("component", "disable", "coredns", "--yes").OK(t)
	old.powerOff()

	began := time.Now()
	client := c.restore(t, c.Host(t, "r1"), path).kube(t, admin)
	c.Ctl("wait", "--for", "converged", "--timeout", "110s").OK(t)
	t.Logf("Kubernetes had converged %s after the restore began", time.Since(began))
	secrets = client.CoreV1().Secrets(system)
	now, err := secrets.Get(t.Context(), "kept", metav1.GetOptions{})
	if err != nil || now.UID != kept.UID || string(now.Data["key"]) != "value" {
		t.Errorf("the Secret is now %v, %v", now, err)
	}
	check(t, expect.Gone(secrets.Get(t.Context(), "lost", metav1.GetOptions{})))
	awaitCoreDNS(t, client, 1)
}

func TestRemovedKubeletIsBarredUntilItsNameJoinsAgain(t *testing.T) {
	c := newCluster(t, bundle.Etcd, bundle.APIServer)
	c1 := c.found(t, "")
	config := c.Kubeconfig(t, "admin")
	admin := c1.kube(t, config)
	c.worker(t, "w1", c1.Server())
	c.Ctl("wait", "--for", "converged", "--nodes", "2", "--timeout", "110s").OK(t)
	kubelet := func(name string) *kubernetes.Clientset {
		as := rest.CopyConfig(config)
		as.Impersonate = rest.ImpersonationConfig{UserName: "system:node:" + name, Groups: []string{"system:nodes", "system:authenticated"}}
		return kubernetes.NewForConfigOrDie(as)
	}
	var record pb.Node
	c.Ctl("node", "describe", "w1", "-o", "json").Decode(t, &record)
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "w1", Labels: map[string]string{bundle.NodeIDLabel: record.GetId()}}}
	register := func(options metav1.CreateOptions) error {
		_, err := kubelet("w1").CoreV1().Nodes().Create(t.Context(), node, options)
		return err
	}
	renew := func(name string) error {
		_, err := kubelet(name).CertificatesV1().CertificateSigningRequests().Create(t.Context(), renewal(t, name), metav1.CreateOptions{})
		return err
	}
	barred := func(err error) error {
		if apierrors.IsForbidden(err) && strings.Contains(err.Error(), "removed from the cluster") {
			return nil
		}
		return errors.Join(errors.New("the policy did not deny it"), err)
	}
	check(t, register(metav1.CreateOptions{}))
	check(t, renew("w1"))

	c.remove("w1").OK(t)
	loopback.Eventually(t, "the Node is gone", func() error {
		return expect.Gone(admin.CoreV1().Nodes().Get(t.Context(), "w1", metav1.GetOptions{}))
	})
	loopback.Eventually(t, "the kubelet cannot renew its certificate", func() error { return barred(renew("w1")) })
	check(t, barred(register(metav1.CreateOptions{})))
	check(t, renew("c1"))

	c.worker(t, "w1", c1.Server())
	loopback.Eventually(t, "the name may write again", func() error { return renew("w1") })
	check(t, register(metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}))
}

func renewal(t *testing.T, node string) *certificatesv1.CertificateSigningRequest {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	csr, err := certutil.MakeCSR(key, &pkix.Name{CommonName: "system:node:" + node, Organization: []string{"system:nodes"}}, nil, nil)
	check(t, err)
	return &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "csr-"},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request: csr, SignerName: certificatesv1.KubeAPIServerClientKubeletSignerName,
			Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth},
		},
	}
}
