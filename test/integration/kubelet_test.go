package integration

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509/pkix"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/kubeconfig"
	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

// noHeartbeats keeps the controller manager from writing off Nodes that have no kubelet behind them.
const noHeartbeats = "controllerManager: {extraArgs: [--node-monitor-grace-period=1h]}\n"

// request is a certificate signing request that the apiserver holds.
type request struct {
	name string
	key  []byte
}

func requestCertificate(
	t *testing.T, as *rest.Config, signer string, usage certificatesv1.KeyUsage, subject pkix.Name, names ...string,
) request {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	check(t, err)
	csr, err := certutil.MakeCSR(key, &subject, names, nil)
	check(t, err)
	requests := kubernetes.NewForConfigOrDie(as).CertificatesV1().CertificateSigningRequests()
	created, err := requests.Create(t.Context(), &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "csr-"},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request: csr, SignerName: signer, Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, usage},
		},
	}, metav1.CreateOptions{})
	check(t, err)
	return request{created.Name, keyPEM}
}

func nodeSubject(name string) pkix.Name {
	return pkix.Name{CommonName: "system:node:" + name, Organization: []string{"system:nodes"}}
}

func (k *kube) getRequest(t *testing.T, r request) *certificatesv1.CertificateSigningRequest {
	t.Helper()
	csr, err := k.admin.CertificatesV1().CertificateSigningRequests().Get(t.Context(), r.name, metav1.GetOptions{})
	check(t, err)
	return csr
}

// signed returns the settings of a client with the certificate, once there is one.
func (k *kube) signed(t *testing.T, r request) *rest.Config {
	t.Helper()
	config := rest.AnonymousClientConfig(k.config)
	loopback.Eventually(t, r.name+" is signed", func() error {
		csr := k.getRequest(t, r)
		if config.CertData, config.KeyData = csr.Status.Certificate, r.key; len(config.CertData) == 0 {
			return fmt.Errorf("its conditions are %v", csr.Status.Conditions)
		}
		return nil
	})
	return config
}

func (k *kube) kubeletCertificate(t *testing.T, as *rest.Config, node string) *rest.Config {
	t.Helper()
	signer := certificatesv1.KubeAPIServerClientKubeletSignerName
	return k.signed(t, requestCertificate(t, as, signer, certificatesv1.UsageClientAuth, nodeSubject(node)))
}

// register does what a host's kubelet does when it first starts, from the files that nodelet wrote:
// TLS bootstrap, and a Node that is not Ready, for want of a network. It returns the kubelet's credentials.
func (k *kube) register(t *testing.T, h *loopback.Host) *rest.Config {
	t.Helper()
	awaitNodelet(t, h, "has applied its bundle", applied)
	file, err := clientcmd.Load([]byte(expect.File(t, h.Path(bundle.BootstrapKubeconfig))))
	check(t, err)
	bootstrap := rest.AnonymousClientConfig(k.config)
	bootstrap.BearerToken = file.AuthInfos[file.Contexts[file.CurrentContext].AuthInfo].Token
	config := k.kubeletCertificate(t, bootstrap, h.Name)

	own, err := kubeconfig.Config{
		Cluster: "loopback", User: "kubelet", Server: config.Host, CA: config.CAData, Certificate: config.CertData, Key: config.KeyData,
	}.YAML()
	check(t, err)
	check(t, os.MkdirAll(filepath.Dir(h.Path(bundle.KubeletKubeconfig)), 0o700))
	check(t, os.WriteFile(h.Path(bundle.KubeletKubeconfig), own, 0o600))

	var settings struct{ RegisterWithTaints []corev1.Taint }
	check(t, yaml.Unmarshal([]byte(expect.File(t, h.Path(bundle.KubeletConfig))), &settings))
	room := corev1.ResourceList{"cpu": resource.MustParse("4"), "memory": resource.MustParse("8Gi"), "pods": resource.MustParse("110")}
	_, err = kubernetes.NewForConfigOrDie(config).CoreV1().Nodes().Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: h.Name, Labels: map[string]string{
			corev1.LabelOSStable: "linux", corev1.LabelHostname: h.Name, bundle.NodeIDLabel: nodeID(t, k.Cluster, h.Name),
		}},
		Spec: corev1.NodeSpec{Taints: settings.RegisterWithTaints},
		Status: corev1.NodeStatus{Capacity: room, Allocatable: room, Conditions: []corev1.NodeCondition{
			{Type: corev1.NodeReady, Status: corev1.ConditionFalse, LastHeartbeatTime: metav1.Now()},
		}},
	}, metav1.CreateOptions{})
	check(t, err)
	return config
}

// runPods does for every Node and every scheduled pod what their kubelets would: it calls them ready.
func (k *kube) runPods(t *testing.T) {
	t.Helper()
	const ready = `"conditions": [{"type": "Ready", "status": "True"}]`
	nodes, err := k.admin.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
	check(t, err)
	for _, node := range nodes.Items {
		_, err := k.admin.CoreV1().Nodes().PatchStatus(t.Context(), node.Name, []byte(`{"status": {`+ready+`}}`))
		check(t, err)
	}
	pods, err := k.admin.CoreV1().Pods(system).List(t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName!=,status.phase=Pending"})
	check(t, err)
	for _, pod := range pods.Items {
		_, err := k.admin.CoreV1().Pods(system).Patch(t.Context(), pod.Name, types.StrategicMergePatchType,
			[]byte(`{"status": {"phase": "Running", `+ready+`}}`), metav1.PatchOptions{}, "status")
		check(t, err)
	}
}
