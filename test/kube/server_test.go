package kube

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/eyewall-k8s/eyewall/test/tools"
)

const address = "127.0.88.1"

// shared is set once, before any test runs.
var shared *apiserver

func TestMain(m *testing.M) {
	code, err := run(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func run(m *testing.M) (int, error) {
	ctx := context.Background()
	etcdPath, err := tools.Etcd(ctx)
	if err != nil {
		return 0, err
	}
	bin, err := tools.Kubernetes(ctx, tools.KubernetesVersion())
	if err != nil {
		return 0, err
	}
	dir, err := os.MkdirTemp("", "eyewall-kube-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)

	etcdURL, peerURL := "http://"+freeAddress(), "http://"+freeAddress()
	stopEtcd := spawn(filepath.Join(dir, "etcd.log"), etcdPath, "--data-dir", filepath.Join(dir, "etcd"), "--unsafe-no-fsync",
		"--listen-client-urls", etcdURL, "--advertise-client-urls", etcdURL,
		"--listen-peer-urls", peerURL, "--initial-advertise-peer-urls", peerURL, "--initial-cluster", "default="+peerURL)
	defer stopEtcd()

	shared = newAPIServer(dir, bin, etcdURL)
	shared.start()
	defer shared.stop()
	if err := shared.awaitReady(ctx); err != nil {
		return 0, err
	}
	return m.Run(), nil
}

// must is for steps that fail only on a broken machine.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func writeFile(path string, data []byte) {
	check(os.MkdirAll(filepath.Dir(path), 0o700))
	check(os.WriteFile(path+".new", data, 0o600))
	check(os.Rename(path+".new", path))
}

func listen() net.Listener {
	return must((&net.ListenConfig{}).Listen(context.Background(), "tcp", address+":0"))
}

func freeAddress() string {
	listener := listen()
	defer listener.Close()
	return listener.Addr().String()
}

func spawn(logPath, program string, args ...string) (stop func()) {
	log := must(os.Create(logPath))
	defer log.Close()
	cmd := exec.CommandContext(context.Background(), program, args...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(cmd.Start())
	return func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
}

type authority struct {
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
	pem         []byte
}

func newAuthority() *authority {
	a := &authority{key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
	a.certificate = &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
	}
	der := must(x509.CreateCertificate(rand.Reader, a.certificate, a.certificate, &a.key.PublicKey, a.key))
	a.pem = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	return a
}

// issue returns a certificate and its key in one PEM file, good for a client or a server.
func (a *authority) issue(user string, groups ...string) []byte {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	der := must(x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{CommonName: user, Organization: groups}, IPAddresses: []net.IP{net.ParseIP(address)},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
		NotBefore: a.certificate.NotBefore, NotAfter: a.certificate.NotAfter,
	}, a.certificate, &key.PublicKey, a.key))
	return append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: must(x509.MarshalECPrivateKey(key))})...)
}

const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete]
rules:
- {level: Metadata, userGroups: [appliers], verbs: [create, update, patch, delete]}
`

type apiserver struct {
	dir, bin, etcdURL string
	host              string
	ca                *authority
	admin             *dynamic.DynamicClient
	config            *rest.Config
	kill              func()
}

// newAPIServer prepares a cluster of its own: dir doubles as its prefix in etcd.
func newAPIServer(dir, bin, etcdURL string) *apiserver {
	s := &apiserver{dir: dir, bin: bin, etcdURL: etcdURL, host: freeAddress(), ca: newAuthority()}
	admin := s.ca.issue("admin", "system:masters")
	writeFile(s.path("ca.crt"), s.ca.pem)
	writeFile(s.path("server.pem"), s.ca.issue("apiserver"))
	writeFile(s.path("admin.pem"), admin)
	writeFile(s.path("audit.yaml"), []byte(auditPolicy))
	writeFile(s.path("kubeconfig"), kubeconfig(s.url(), s.path("ca.crt"), s.path("admin.pem")))
	s.config = &rest.Config{
		Host: s.url(), QPS: -1, UserAgent: "tester", WarningHandler: rest.NoWarnings{},
		TLSClientConfig: rest.TLSClientConfig{CAData: s.ca.pem, CertData: admin, KeyData: admin},
		Proxy:           func(*http.Request) (*url.URL, error) { return nil, nil },
	}
	s.admin = dynamic.NewForConfigOrDie(s.config)
	return s
}

func kubeconfig(server, caFile, certificateFile string) []byte {
	return fmt.Appendf(nil, `
apiVersion: v1
kind: Config
current-context: default
contexts: [{name: default, context: {cluster: default, user: default}}]
clusters: [{name: default, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: default, user: {client-certificate: %q, client-key: %[3]q}}]
`, server, caFile, certificateFile)
}

func (s *apiserver) path(name string) string { return filepath.Join(s.dir, name) }
func (s *apiserver) url() string             { return "https://" + s.host }
func (s *apiserver) stop()                   { s.kill() }

func (s *apiserver) start(flags ...string) {
	port := must(net.ResolveTCPAddr("tcp", s.host)).Port
	s.kill = spawn(s.path("apiserver.log"), filepath.Join(s.bin, "kube-apiserver"), append([]string{
		"--bind-address=" + address, "--advertise-address=" + address, "--secure-port=" + strconv.Itoa(port),
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.3.0.0/16",
		"--etcd-servers=" + s.etcdURL, "--etcd-prefix=" + s.dir,
		"--client-ca-file=" + s.path("ca.crt"), "--tls-cert-file=" + s.path("server.pem"), "--tls-private-key-file=" + s.path("server.pem"),
		"--service-account-issuer=https://issuer.invalid",
		"--service-account-key-file=" + s.path("server.pem"), "--service-account-signing-key-file=" + s.path("server.pem"),
		"--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction", "--allow-privileged", "--enable-bootstrap-token-auth",
		// Both count on the controller manager.
		"--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
		"--audit-policy-file=" + s.path("audit.yaml"), "--audit-log-path=" + s.path("audit.log"),
	}, flags...)...)
}

func (s *apiserver) awaitReady(ctx context.Context) error {
	client := must(rest.UnversionedRESTClientFor(dynamic.ConfigFor(s.config)))
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, startTimeout, true, func(ctx context.Context) (bool, error) {
		return client.Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error() == nil &&
			client.Get().AbsPath("/api/v1/namespaces/default").Do(ctx).Error() == nil, nil
	})
	if err != nil {
		log := must(os.ReadFile(s.path("apiserver.log")))
		return fmt.Errorf("the apiserver did not become ready: %w\n%s", err, log[max(0, len(log)-4000):])
	}
	return nil
}
