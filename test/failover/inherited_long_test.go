//go:build long

package failover

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

const (
	plainText = "k8s\x00"
	widgets   = "/apis/example.com/v1/namespaces/default/widgets"
	widgetCRD = `{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "widgets.example.com"},
"spec": {"group": "example.com", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
"versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}]}}`
)

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

// keysNamed returns a provider's keys in YAML, each of 32 bytes that follow from its name.
func keysNamed(names ...string) string {
	for i, name := range names {
		names[i] = fmt.Sprintf("{name: %s, secret: %s}", name, base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%-32s", name)))
	}
	return "{keys: [" + strings.Join(names, ", ") + "]}"
}

func post(ctx context.Context, client *kubernetes.Clientset, path, object string) error {
	return client.RESTClient().Post().AbsPath(path).SetHeader("Content-Type", "application/json").Body([]byte(object)).Do(ctx).Error()
}

// writeObjects stores an object of each of five resources under one name.
func writeObjects(t *testing.T, client *kubernetes.Clientset, name string) {
	t.Helper()
	ctx, core, options := t.Context(), client.CoreV1(), metav1.CreateOptions{}
	loopback.Eventually(t, "a Widget is stored", func() error {
		return post(ctx, client, widgets, `{"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "`+name+`"}}`)
	})
	data := map[string]string{"key": "of " + name}
	_, secretErr := core.Secrets("default").Create(ctx, &corev1.Secret{ObjectMeta: named(name), StringData: data}, options)
	_, mapErr := core.ConfigMaps("default").Create(ctx, &corev1.ConfigMap{ObjectMeta: named(name), Data: data}, options)
	_, accountErr := core.ServiceAccounts("default").Create(ctx, &corev1.ServiceAccount{ObjectMeta: named(name)}, options)
	_, limitErr := core.LimitRanges("default").Create(ctx, &corev1.LimitRange{ObjectMeta: named(name)}, options)
	check(t, errors.Join(secretErr, mapErr, accountErr, limitErr))
}

func expectObjects(t *testing.T, client *kubernetes.Clientset, names ...string) {
	t.Helper()
	ctx, core, options := t.Context(), client.CoreV1(), metav1.GetOptions{}
	for _, name := range names {
		loopback.Eventually(t, "a Widget is read", func() error { return client.RESTClient().Get().AbsPath(widgets, name).Do(ctx).Error() })
		secret, secretErr := core.Secrets("default").Get(ctx, name, options)
		configMap, mapErr := core.ConfigMaps("default").Get(ctx, name, options)
		_, accountErr := core.ServiceAccounts("default").Get(ctx, name, options)
		_, limitErr := core.LimitRanges("default").Get(ctx, name, options)
		check(t, errors.Join(secretErr, mapErr, accountErr, limitErr))
		if string(secret.Data["key"]) != "of "+name || configMap.Data["key"] != "of "+name {
			t.Errorf("%s has become %v and %v", name, secret, configMap)
		}
	}
}

// stored returns every object in etcd, by its key beneath /registry/.
func (h *controller) stored(t *testing.T) map[string]string {
	t.Helper()
	all := map[string]string{}
	loopback.Eventually(t, "etcd lists its keys", func() error {
		return h.askEtcd(t.Context(), func(ctx context.Context, client *clientv3.Client) error {
			response, err := client.Get(ctx, "/registry/", clientv3.WithPrefix())
			if err != nil {
				return err
			}
			for _, pair := range response.Kvs {
				all[strings.TrimPrefix(string(pair.Key), "/registry/")] = string(pair.Value)
			}
			return nil
		})
	})
	return all
}

// expectStored checks how the objects of a name begin in etcd, by their resource.
func (h *controller) expectStored(t *testing.T, name string, prefixes map[string]string) {
	t.Helper()
	all := h.stored(t)
	for resource, prefix := range prefixes {
		if value := all[resource+"/default/"+name]; !strings.HasPrefix(value, prefix) {
			t.Errorf("%s %s is stored as %.40q, want %q", resource, name, value, prefix)
		}
	}
}

// current returns an admin's client once etcd and the apiserver run from their newest manifests, since no gate waits for that here.
func (c *cluster) current(t *testing.T, h *controller) *kubernetes.Clientset {
	t.Helper()
	h.kubelet.AwaitCurrent(t, bundle.Etcd)
	h.kubelet.AwaitCurrent(t, bundle.APIServer)
	return h.kube(t, c.Kubeconfig(t, "admin"))
}

func TestAnInheritedEncryptionConfigIsKeptUntilItIsRotatedAway(t *testing.T) {
	c := newCluster(t, bundle.Etcd, bundle.APIServer)
	old := c.old(t, "")
	client := old.serve(t, `
- {resources: [secrets], providers: [aescbc: `+keysNamed("first")+`]}
- {resources: [serviceaccounts], providers: [secretbox: `+keysNamed("given-up")+`]}`)
	check(t, post(t.Context(), client, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", widgetCRD))
	writeObjects(t, client, "earliest")
	writeObjects(t, old.serve(t, `
- {resources: [limitranges, events], providers: [identity: {}]}
- {resources: [configmaps], providers: [aesgcm: `+keysNamed("maps")+`, identity: {}]}
- {resources: [secrets], providers: [aescbc: `+keysNamed("second", "first")+`]}
- {resources: [serviceaccounts], providers: [identity: {}, secretbox: `+keysNamed("given-up")+`]}
- {resources: ["*.*"], providers: [secretbox: `+keysNamed("rest")+`, identity: {}]}`), "before")

	c1 := old.inherit(t, "")
	client = c1.kube(t, old.admin)
	writeObjects(t, client, "after")
	expectObjects(t, client, "earliest", "before", "after")
	for _, name := range []string{"before", "after"} {
		c1.expectStored(t, name, map[string]string{
			"secrets": "k8s:enc:aescbc:v1:second:", "configmaps": "k8s:enc:aesgcm:v1:maps:", "serviceaccounts": plainText,
			"limitranges": plainText, "example.com/widgets": "k8s:enc:secretbox:v1:rest:",
		})
	}
	c.Ctl("wait", "--for", "converged", "--timeout", "110s").OK(t)
	inherited := c.backUp(t)
	c.Ctl("rotate", "encryption-key", "--plan").OK(t).Prints(t, "configmaps, serviceaccounts, *.*")

	for _, generation := range []uint32{2, 3} {
		c.Ctl("rotate", "encryption-key", "--yes", "--timeout", "200s").OK(t).Prints(t, "succeeded")
		client = c.current(t, c1)
		name, ours := fmt.Sprint("under-", generation), render.EncryptedPrefix(generation)
		writeObjects(t, client, name)
		expectObjects(t, client, "earliest", "before", "after", name)
		for key, value := range c1.stored(t) {
			exempt := strings.HasPrefix(key, "limitranges/") || strings.HasPrefix(key, "events/")
			// No API reaches the allocators' records, so one that was plain stays so until its next change.
			if exempt == strings.HasPrefix(value, ours) && (!strings.HasPrefix(key, "ranges/") || !strings.HasPrefix(value, plainText)) {
				t.Errorf("under generation %d, %s is stored as %.40q", generation, key, value)
			}
		}
		if file := expect.File(t, c1.Path(bundle.PKIDir+"/kube-apiserver/encryption.yaml")); strings.Contains(file, "aes") {
			t.Error("the apiserver still has the inherited keys")
		}
	}

	t.Log("a backup from before has the inherited keys")
	c1.powerOff()
	expectObjects(t, c.restore(t, c.Host(t, "r1"), inherited).kube(t, old.admin), "earliest", "before", "after")
}

// at returns a client of a controller's apiserver.
func at(h *controller, config *rest.Config) *kubernetes.Clientset {
	config = rest.CopyConfig(config)
	config.Host = "https://" + net.JoinHostPort(h.Address, "6443")
	return kubernetes.NewForConfigOrDie(config)
}

// trustingOnly is a pod that read its CA once, and whose credentials are current.
func (c *cluster) trustingOnly(t *testing.T, h *controller, ca string) error {
	t.Helper()
	config := c.Kubeconfig(t, "admin")
	config.CAData = []byte(ca)
	return at(h, config).RESTClient().Get().AbsPath("/api").Do(t.Context()).Error()
}

func TestEveryKeyOfKubeadmsIsRotatedAway(t *testing.T) {
	c := newCluster(t, bundle.Etcd, bundle.APIServer, bundle.ControllerManager)
	old := c.old(t, "")
	oldCA := expect.File(t, old.path("ca.crt"))
	client := old.serve(t, "")
	ctx := t.Context()
	check(t, post(ctx, client, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", widgetCRD))
	writeObjects(t, client, "before")
	account := &corev1.ServiceAccount{ObjectMeta: named("app")}
	_, accountErr := client.CoreV1().ServiceAccounts(system).Create(ctx, account, metav1.CreateOptions{})
	_, infoErr := client.CoreV1().ConfigMaps(metav1.NamespacePublic).Create(ctx, &corev1.ConfigMap{
		ObjectMeta: named("cluster-info"),
		Data:       map[string]string{"kubeconfig": "    certificate-authority-data: " + base64.StdEncoding.EncodeToString([]byte(oldCA)) + "\n"},
	}, metav1.CreateOptions{})
	_, tokenErr := client.CoreV1().Secrets(system).Create(ctx, &corev1.Secret{
		ObjectMeta: named("bootstrap-token-abcdef"), Type: corev1.SecretTypeBootstrapToken,
		StringData: map[string]string{"token-id": "abcdef", "token-secret": "0123456789abcdef"},
	}, metav1.CreateOptions{})
	token, signErr := signer{admin: client}.sign(ctx)
	check(t, errors.Join(accountErr, infoErr, tokenErr, signErr))

	c1 := old.inherit(t, "apiServer: {aggregation: true}\n")
	writeObjects(t, c1.kube(t, old.admin), "after")
	c1.expectStored(t, "after", map[string]string{"secrets": plainText})
	signerNow := func() []signer {
		return []signer{{c1, c.current(t, c1), at(c1, rest.AnonymousClientConfig(c.Kubeconfig(t, "admin")))}}
	}
	expectAccepted(t, signerNow(), true, token)
	c.Ctl("wait", "--for", "converged", "--timeout", "110s").OK(t)
	c.awaitProblem(t, "plain text", "ctl rotate encryption-key")
	keys, _ := c.backupKeys(t)
	c.Ctl("rotate", "all", "--plan").OK(t).Prints(t, "not Eyewall's, so they stay valid, and may buy a node's certificate: abcdef;",
		"admin.conf", "Secrets are written in plain text now")

	c.Ctl("rotate", "all", "--overlap", "0", "--urgent", "--yes", "--timeout", "400s").OK(t).Prints(t, "succeeded")
	c.Ctl("token", "rotate", "--overlap", "0", "--yes").OK(t)
	c.expectAllReplaced(t, keys)
	client = c.current(t, c1)
	expectObjects(t, client, "before", "after")
	c1.expectStored(t, "before", map[string]string{"secrets": render.EncryptedPrefix(2), "configmaps": plainText})
	expectAccepted(t, signerNow(), false, token)
	check(t, c.trustingOnly(t, c1, oldCA))
	if err := at(c1, old.admin).RESTClient().Get().AbsPath("/api").Do(ctx).Error(); !apierrors.IsUnauthorized(err) {
		t.Errorf("kubeadm's kubeconfig gets %v", err)
	}
	info, err := client.CoreV1().ConfigMaps(metav1.NamespacePublic).Get(ctx, "cluster-info", metav1.GetOptions{})
	check(t, err)
	newCA := base64.StdEncoding.EncodeToString([]byte(expect.File(t, c1.Path(render.CAFile))))
	if !strings.HasSuffix(info.Data["kubeconfig"], ": "+newCA+"\n") {
		t.Errorf("cluster-info has %s", info.Data["kubeconfig"])
	}
	if s := c.Status(t); reports(s, "plain text") {
		t.Errorf("the status has %v", s.GetProblems())
	}
}

func TestCAsWithHoursLeftAreRotatedUnattended(t *testing.T) {
	c := newCluster(t, bundle.Etcd, bundle.APIServer)
	old := c.old(t, "caCertificateValidityPeriod: 10h\ncertificateValidityPeriod: 10h\nencryptionAlgorithm: ECDSA-P256\n")
	c1 := old.inherit(t, "apiServer: {aggregation: true}\n")
	status := c.AwaitStatus(t, "three rotations are in their overlaps", func(s *pb.Status) bool {
		others := slices.ContainsFunc(s.GetOperations(), func(op *pb.Operation) bool { return op.GetPhase() != "overlap" })
		return len(s.GetOperations()) == 3 && !others
	})
	c.current(t, c1)
	c1.kube(t, old.admin)
	c.awaitProblem(t, "the former kubernetes CA expires", "restart the pods")
	for _, op := range status.GetOperations() {
		c.awaitWaiting(t, op.GetId(), "overlap", "the end of the overlap")
		text := c.operation(t, op.GetId()).GetWaitingFor()
		end, err := time.Parse(time.RFC3339, text[strings.LastIndex(text, " ")+1:])
		if left := time.Until(end); err != nil || left < 4*time.Hour || left > 6*time.Hour {
			t.Errorf("%s waits for %s", op.GetSummary(), text)
		}
	}
	for _, file := range []string{"kube-apiserver/server.pem", "etcd/peer.pem", "kube-apiserver/front-proxy-client.pem"} {
		certs, err := pki.ParseCertificates([]byte(expect.File(t, c1.Path(filepath.Join(bundle.PKIDir, file)))))
		if err != nil || time.Until(certs[0].NotAfter) < 11*time.Hour {
			t.Errorf("%s still ends with the old CA: %v", file, err)
		}
	}
}

// intermediates gives kubeadm two CAs that may have none beneath them, each in one file with their common root.
func (c *cluster) intermediates(t *testing.T) (rootPEM string) {
	t.Helper()
	var root *x509.Certificate
	var rootKey *rsa.PrivateKey
	for _, name := range []string{"root", "ca", "front-proxy-ca"} {
		key, err := rsa.GenerateKey(rand.Reader, 2048)
		check(t, err)
		template := &x509.Certificate{
			Subject: pkix.Name{CommonName: "example-" + name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(5, 0, 0),
			KeyUsage: x509.KeyUsageCertSign, BasicConstraintsValid: true, IsCA: true, MaxPathLenZero: root != nil,
		}
		if root == nil {
			root, rootKey = template, key
		}
		der, err := x509.CreateCertificate(rand.Reader, template, root, key.Public(), rootKey)
		check(t, err)
		certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
		c.File(t, "pki/"+name+".crt", certificate+rootPEM)
		c.File(t, "pki/"+name+".key", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
		if rootPEM == "" {
			rootPEM = certificate
		}
	}
	return rootPEM
}

func TestAnIntermediateCAThatCannotCrossSignLeavesTimeToRestartPods(t *testing.T) {
	c := newCluster(t, bundle.Etcd, bundle.APIServer, bundle.ControllerManager)
	root := c.intermediates(t)
	old := c.old(t, "")
	c1 := old.inherit(t, "apiServer: {aggregation: true}\n")
	client := c1.kube(t, old.admin)
	check(t, c.trustingOnly(t, c1, root))
	requests := client.CertificatesV1().CertificateSigningRequests()
	request, err := requests.Create(t.Context(), renewal(t, "c1"), metav1.CreateOptions{})
	check(t, err)
	_, err = requests.Patch(t.Context(), request.Name, "application/merge-patch+json",
		[]byte(`{"status": {"conditions": [{"type": "Approved", "status": "True"}]}}`), metav1.PatchOptions{}, "approval")
	check(t, err)
	loopback.Eventually(t, "the controller manager signs with the intermediate", func() error {
		if request, err = requests.Get(t.Context(), request.Name, metav1.GetOptions{}); err == nil {
			_, err = pki.ParseCertificates(request.Status.Certificate)
		}
		return err
	})
	c.Ctl("wait", "--for", "converged", "--timeout", "110s").OK(t)

	c.Ctl("rotate", "ca", "kubernetes", "--plan").OK(t).Prints(t, "path length of 0", "skip-wait", "CN=example-root")
	var op pb.Operation
	c.Ctl("rotate", "ca", "kubernetes", "--yes", "-o", "json").Decode(t, &op)
	c.awaitProblem(t, "cannot vouch", fmt.Sprint("skip-wait ", op.GetId()))
	c.current(t, c1)
	check(t, c.trustingOnly(t, c1, expect.File(t, old.path("ca.crt"))))
	var both string
	loopback.Eventually(t, "a pod that starts gets the new CA too", func() error {
		published, err := client.CoreV1().ConfigMaps("default").Get(t.Context(), "kube-root-ca.crt", metav1.GetOptions{})
		if both = published.Data["ca.crt"]; err == nil && strings.Count(both, "BEGIN") != 3 {
			err = errors.New("it does not")
		}
		return err
	})
	c.Ctl("operation", "skip-wait", fmt.Sprint(op.GetId()), "--yes").OK(t)
	c.Ctl("rotate", "ca", "kubernetes", "--yes", "--timeout", "200s").OK(t).Prints(t, "succeeded")
	c.current(t, c1)
	check(t, c.trustingOnly(t, c1, both))
	if c.trustingOnly(t, c1, expect.File(t, old.path("ca.crt"))) == nil {
		t.Error("the old CA vouches for the new one after all, so the wait was needless")
	}

	t.Log("the common root goes with the second of its CAs")
	c.Ctl("rotate", "ca", "aggregation", "--yes", "--timeout", "200s").OK(t).Prints(t, "succeeded")
	published, err := c.current(t, c1).CoreV1().ConfigMaps(system).Get(t.Context(), "extension-apiserver-authentication", metav1.GetOptions{})
	check(t, err)
	for _, key := range []string{"client-ca-file", "requestheader-client-ca-file"} {
		if count := strings.Count(published.Data[key], "BEGIN"); count != 1 {
			t.Errorf("extension servers get %d CAs as %s", count, key)
		}
	}
}

func (h *controller) expectEtcd(t *testing.T, minor string) {
	t.Helper()
	h.kubelet.AwaitCurrent(t, bundle.Etcd)
	if version := h.memberStatus(t).Version; !strings.HasPrefix(version, minor+".") {
		t.Errorf("%s runs etcd %s, want %s", h.Name, version, minor)
	}
}

func TestEtcd35IsGrownRebuiltRestoredAndUpgraded(t *testing.T) {
	c := newCluster(t, bundle.Etcd)
	c1 := c.old(t, "").inherit(t, "etcd: {extraArgs: [--experimental-initial-corrupt-check=true]}\n")
	c1.put(t, "kept", "value")
	c2, c3 := c.join(t, "c2", c1), c.join(t, "c3", c1)
	c.settle(t, c1, c2, c3)
	c3.expectValue(t, "kept", "value")
	c.Ctl("etcd", "defrag", "--yes").OK(t)
	c.rebuild("c1", "--yes").OK(t)
	c.settle(t, c1, c2, c3)
	c.Ctl("upgrade", "--yes").OK(t)
	c1.expectEtcd(t, "3.5")
	expectSameData(t, c1, c2, c3)

	path, seen := c.backUp(t), c1.revision(t)
	c.Ctl("backup", "verify", path, "--passphrase-file", c.File(t, "passphrase", passphrase)).OK(t)
	for _, h := range []*controller{c1, c2, c3} {
		h.powerOff()
	}
	r1 := c.restore(t, c.Host(t, "r1"), path)
	r1.expectValue(t, "kept", "value")
	r1.expectPast(t, seen)
	r2, r3 := c.join(t, "r2", r1), c.join(t, "r3", r1)
	c.settle(t, r1, r2, r3)
	r3.expectEtcd(t, "3.5")
	expectSameData(t, r1, r2, r3)

	c.Ctl("config", "set", "images.overrides.etcd=null", "--yes").Fails(t, "go to 3.5.32 or later first")
	// Every 3.5 image stands for the same program here.
	c.Ctl("config", "set", "images.overrides.etcd=registry.k8s.io/etcd:3.5.32-0", "--yes").OK(t)
	r1.expectEtcd(t, "3.5")
	c.settle(t, r1, r2, r3)
	c.Ctl("config", "set", "images.overrides.etcd=null", "--yes").OK(t)
	for _, h := range []*controller{r1, r2, r3} {
		h.expectEtcd(t, "3.6")
		h.expectValue(t, "kept", "value")
	}
}
