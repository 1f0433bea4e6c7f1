//go:build long

package failover

import (
	"bytes"
	"encoding/json"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/eyewall-k8s/eyewall/pkg/backup"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	"github.com/eyewall-k8s/eyewall/pkg/seal"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/loopback"
	"github.com/eyewall-k8s/eyewall/test/tools"
)

// oldCluster is an etcd 3.5 and an apiserver that run without Eyewall, on keys that the real kubeadm made.
type oldCluster struct {
	*cluster
	address, pki    string
	etcd, apiServer *loopback.Process
	// admin is kubeadm's super-admin.conf.
	admin *rest.Config
}

// old makes the keys and starts etcd. kubeadm keeps any CA that is in the cluster's folder pki, and reads more after its kind.
func (c *cluster) old(t *testing.T, more string) *oldCluster {
	t.Helper()
	o := &oldCluster{cluster: c, address: c.Address(200), pki: filepath.Join(c.Dir, "pki")}
	kubeadm, err := tools.Kubeadm(t.Context(), tools.KubernetesVersion())
	check(t, err)
	// kubeadm refuses a loopback address as the one to advertise.
	file := c.File(t, "kubeadm.yaml", "apiVersion: kubeadm.k8s.io/v1beta4\nkind: InitConfiguration\n"+
		"localAPIEndpoint: {advertiseAddress: 192.0.2.1}\nnodeRegistration: {name: old, criSocket: 'unix:///none'}\n---\n"+
		"apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nkubernetesVersion: "+tools.KubernetesVersion()+
		"\ncertificatesDir: "+o.pki+"\napiServer: {certSANs: ["+o.address+"]}\n"+more)
	for _, phase := range [][]string{{"certs", "all"}, {"kubeconfig", "super-admin", "--kubeconfig-dir", o.pki}} {
		args := append(append([]string{"init", "phase"}, phase...), "--config", file)
		if output, err := exec.CommandContext(t.Context(), kubeadm, args...).CombinedOutput(); err != nil {
			t.Fatalf("kubeadm %v: %v\n%s", args, err, output)
		}
	}
	o.admin, err = clientcmd.BuildConfigFromFlags("https://"+net.JoinHostPort(o.address, "6443"), o.path("super-admin.conf"))
	check(t, err)
	o.admin.QPS, o.admin.WarningHandler = -1, rest.NoWarnings{}

	program, err := tools.Etcd35(t.Context())
	check(t, err)
	peer := "http://" + net.JoinHostPort(o.address, "2380")
	o.etcd = c.StartProgram(t, "old-etcd", program, "--data-dir="+filepath.Join(c.Dir, "old-etcd"), "--listen-client-urls="+o.etcdURL(),
		"--advertise-client-urls="+o.etcdURL(), "--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer,
		"--initial-cluster=default="+peer)
	return o
}

func (o *oldCluster) path(name string) string { return filepath.Join(o.pki, name) }

func (o *oldCluster) etcdURL() string { return "http://" + net.JoinHostPort(o.address, "2379") }

// serve starts or restarts the apiserver with the resources of an EncryptionConfiguration, or with none.
func (o *oldCluster) serve(t *testing.T, encryption string) *kubernetes.Clientset {
	t.Helper()
	if o.apiServer != nil {
		o.apiServer.Kill()
	}
	args := []string{
		"--etcd-servers=" + o.etcdURL(), "--bind-address=" + o.address, "--advertise-address=" + o.address, "--endpoint-reconciler-type=none",
		"--tls-cert-file=" + o.path("apiserver.crt"), "--tls-private-key-file=" + o.path("apiserver.key"), "--client-ca-file=" + o.path("ca.crt"),
		"--service-account-key-file=" + o.path("sa.pub"), "--service-account-signing-key-file=" + o.path("sa.key"),
		"--service-account-issuer=https://kubernetes.default.svc.cluster.local", "--service-cluster-ip-range=10.96.0.0/16",
		"--authorization-mode=Node,RBAC",
	}
	if encryption != "" {
		args = append(args, "--encryption-provider-config="+o.File(t, "pki/encryption.yaml",
			"apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\nresources:"+encryption))
	}
	dir, err := tools.Kubernetes(t.Context(), tools.KubernetesVersion())
	check(t, err)
	o.apiServer = o.StartProgram(t, "old-apiserver", filepath.Join(dir, "kube-apiserver"), args...)
	return (&controller{Host: &loopback.Host{Name: "old", Address: o.address}}).kube(t, o.admin)
}

// inherit stops the old cluster, and brings its keys and its data up as those of one whose adoption has ended. Taking over hosts
// needs kubelets, and is the lab's to test, so they get there by a backup. more is the rest of the cluster file.
func (o *oldCluster) inherit(t *testing.T, more string) *controller {
	t.Helper()
	if o.apiServer != nil {
		o.apiServer.Kill()
	}
	database, err := clientv3.New(clientv3.Config{
		Endpoints: []string{o.etcdURL()}, Logger: zap.NewNop(), DialOptions: []grpc.DialOption{grpc.WithNoProxy()},
	})
	check(t, err)
	defer database.Close()
	stream, err := database.Snapshot(t.Context())
	check(t, err)
	snapshot, err := io.ReadAll(stream)
	check(t, err)
	o.etcd.Kill()

	checkout, err := tools.Checkout()
	check(t, err)
	command := exec.CommandContext(t.Context(), "go", "run", "./pkg/internal/inherit/testdata/keys", o.pki)
	command.Dir, command.Stderr = checkout, os.Stderr
	printed, err := command.Output()
	check(t, err)
	h := o.Host(t, "c1")
	from := desired.Inheritance{Record: &storage.Adoption{Tool: "kubeadm", Hosts: map[string]*storage.AdoptedHost{h.Name: {
		Role: pb.NodeRole_NODE_ROLE_CONTROLLER, Addresses: []string{h.Address}, EtcdPeerUrl: "https://" + net.JoinHostPort(h.Address, "2380"),
	}}}, Keys: map[string]render.Key{}}
	check(t, json.Unmarshal(printed, &from.Keys))

	file, err := config.Load([]byte(loopback.ClusterFile(`network: {provider: none, serviceCIDR: 10.96.0.0/16}
components: {coredns: {enable: false}, kubeProxy: {enable: false}}
images: {overrides: {etcd: "registry.k8s.io/etcd:3.5.21-0"}}
`+more)), config.Options{})
	check(t, err)
	resolver := desired.NewResolver(seal.Generate())
	s, err := resolver.Inherit(file, &storage.Node{
		Id: identity.NewID(), Name: h.Name, Role: pb.NodeRole_NODE_ROLE_CONTROLLER, Addresses: []string{h.Address},
		Controller: &storage.Controller{Port: 7443},
	}, identity.Identity{Role: identity.Admin, Name: desired.AdminName, ID: identity.NewID()}, from, time.Now())
	check(t, err)
	s.Target.Stage = pb.AdoptionStage_ADOPTION_STAGE_DONE
	path := filepath.Join(o.Dir, "inherited.age")
	secret, err := backup.ReadPassphrase(o.File(t, "passphrase", passphrase))
	check(t, err)
	check(t, backup.WriteFile(path, secret, func(w io.Writer) error {
		return backup.WriteArchive(w, backup.Contents{State: s, Keys: resolver.SealingKeys(), Etcd: bytes.NewReader(snapshot)}, time.Now())
	}))
	return o.restore(t, h, path)
}
