// Package typhoon makes clusters in the lab that are shaped as Typhoon's on Flatcar Linux, for Eyewall to adopt. It runs nothing of
// Typhoon's, Terraform's or docker's: the units, paths, certificates and state are written here, from what Typhoon's source says of them.
package typhoon

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"testing"
	"text/template"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/e2e/kubeadm"
	"github.com/eyewall-k8s/eyewall/test/tools"
	"github.com/eyewall-k8s/eyewall/test/tools/files"
)

const (
	// AdminKubeconfig is on every controller.
	AdminKubeconfig = pkiDir + "admin.conf"
	// StateFile is on the first controller, and has another cluster's keys too.
	StateFile = "/root/terraform.tfstate"
	// Zone holds the names of the API, of etcd's members and of some Nodes.
	Zone = ".lab.test"

	pkiDir  = "/etc/kubernetes/pki/"
	etcdDir = "/etc/ssl/etcd/etcd/"
	unitDir = "/etc/systemd/system/"
	// The token guards a lab that has no way out, for as long as a test runs.
	tokenID, tokenSecret = "labtok", "0000000000000000"
)

//go:embed files
var templates embed.FS

// values fill the templates.
type values struct {
	Version, Server, TokenID, TokenSecret, InitialCluster, KubeletConfig string
	Images                                                               map[string]string
	Bindings                                                             []binding
	// These are one host's. A worker has no Member.
	Node, Member, MemberDomain string
}

type binding struct{ Name, Role, Subject string }

func server(apiName string) string { return "https://" + apiName + ":6443" }

func newValues(version, apiName string) values {
	const csr = "system:certificates.k8s.io:certificatesigningrequests:"
	v := values{Version: version, Server: server(apiName), TokenID: tokenID, TokenSecret: tokenSecret}
	v.Images = map[string]string{"etcd": "quay.io/coreos/etcd:v3.5.21", "coredns": "registry.k8s.io/coredns/coredns:v1.13.1"}
	for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"} {
		v.Images[name] = "registry.k8s.io/" + name + ":" + version
	}
	v.Bindings = []binding{
		{"bootstrap-node", "system:node-bootstrapper", `{kind: Group, name: "system:bootstrappers"}`},
		{"bootstrap-approve-new", csr + "nodeclient", `{kind: Group, name: "system:bootstrappers"}`},
		{"bootstrap-approve-renew", csr + "selfnodeclient", `{kind: Group, name: "system:nodes"}`},
		{"kube-proxy", "system:node-proxier", "{kind: ServiceAccount, name: kube-proxy, namespace: kube-system}"},
		{"system:coredns", "system:coredns", "{kind: ServiceAccount, name: coredns, namespace: kube-system}"},
	}
	return v
}

func (v values) fill(t testing.TB, name string) string {
	t.Helper()
	parsed, err := template.ParseFS(templates, "files/"+name)
	cluster.Check(t, err)
	var text strings.Builder
	cluster.Check(t, parsed.Execute(&text, v))
	return text.String()
}

// Objects returns the YAML of what such a cluster has in Kubernetes: the kubelets' token, kube-proxy and CoreDNS.
func Objects(t testing.TB, version string) string {
	t.Helper()
	return newValues(version, "api"+Zone).fill(t, "objects.yaml")
}

// Start returns a cluster whose Nodes and CoreDNS are ready. Its hosts have nothing of Eyewall's but its images. The API's name
// stands for every controller, with no load balancer. The Nodes of all controllers but the first are in Zone, as on bare metal.
func Start(t testing.TB, options cluster.Options, controllers, workers int) *kubeadm.Site {
	t.Helper()
	apiName := options.Name + Zone
	v := newValues(cmp.Or(options.Version, tools.KubernetesVersion()), apiName)
	for _, image := range v.Images {
		options.Images = append(options.Images, image)
	}
	options.Systemd = true
	s := &kubeadm.Site{Cluster: cluster.New(t, options), Endpoint: apiName + ":6443"}
	begin := time.Now()
	config, err := yaml.JSONToYAML([]byte(s.Lab.KubeletConfig()))
	cluster.Check(t, err)
	v.KubeletConfig = string(config)

	var names, members, peers, clients []string
	for i := range controllers {
		n, domain := s.AddHost(t, fmt.Sprint("c", i+1), 11+i), fmt.Sprint(options.Name, "-etcd", i, Zone)
		if n.MarkController(); i > 0 {
			n.Name += Zone
		}
		names, members = append(names, fmt.Sprintln(n.IPv4, domain, apiName, n.Name)), append(members, domain)
		peers, clients = append(peers, fmt.Sprintf("etcd%d=https://%s:2380", i, domain)), append(clients, "https://"+domain+":2379")
	}
	for i := range workers {
		s.Workers = append(s.Workers, s.AddHost(t, fmt.Sprint("w", i+1), 21+i))
	}
	v.InitialCluster = strings.Join(peers, ",")
	a := newAssets(t, options.Name, apiName, members)
	for i, n := range s.Nodes() {
		host := v
		host.Node = n.Name
		write(t, n, "/etc/hosts", n.ReadFile(t, "/etc/hosts")+strings.Join(names, ""), 0o644)
		write(t, n, "/usr/bin/docker", v.fill(t, "docker"), 0o755)
		n.Must(t, "sh", "-ec", `mkdir -p /opt/images; ln -s "$(command -v kubelet)" /opt/images/kubelet`)
		if i < controllers {
			host.Member, host.MemberDomain = fmt.Sprint("etcd", i), members[i]
			host.installControlPlane(t, n, a, clients)
		}
		host.install(t, n, unitDir+"kubelet.service", unitDir+"kubelet.path", "/etc/kubernetes/kubelet.yaml")
		write(t, n, "/etc/kubernetes/kubeconfig", a.bootstrap, 0o644)
		n.Must(t, "systemctl", "enable", "--now", "kubelet.path")
	}

	first := s.Nodes()[0]
	first.WriteFile(t, StateFile, a.state)
	first.WriteFile(t, "/root/objects.yaml", v.fill(t, "objects.yaml"))
	cluster.Eventually(t, "the first objects", func() error {
		_, err := first.Try(t.Context(), "sh", "-ec",
			"export KUBECONFIG="+AdminKubeconfig+"; kubectl get --raw /readyz; kubectl apply --validate=false -f /root/objects.yaml")
		return err
	})
	// What starts before the API and the token exist backs off for up to a minute, so these start late, and the kubelets afresh.
	for _, n := range s.Controllers() {
		v.addPod(t, n, "kube-controller-manager", controllerManagerFlags, 10257)
		v.addPod(t, n, "kube-scheduler", schedulerFlags, 10259)
	}
	for _, n := range s.Nodes() {
		n.Must(t, "systemctl", "restart", "--no-block", "kubelet")
	}
	s.UseKubeconfig(t, a.files[AdminKubeconfig])
	s.ConnectPods(t)
	for _, n := range s.Nodes() {
		s.ExpectReady(t, n.Name)
	}
	spreadCoreDNS(t, s.Cluster)
	t.Logf("%d controllers and %d workers of Typhoon's shape were ready in %s", controllers, workers, time.Since(begin).Round(time.Second))
	return s
}

// spreadCoreDNS parts two pods that went to the first Node that was ready. On 1.33 and 1.34, its kubelet's restart would take both out.
func spreadCoreDNS(t testing.TB, c *cluster.Cluster) {
	t.Helper()
	pods := c.Kube.CoreV1().Pods(metav1.NamespaceSystem)
	cluster.Eventually(t, "CoreDNS on two hosts", func() error {
		list, err := pods.List(t.Context(), metav1.ListOptions{LabelSelector: "k8s-app=coredns"})
		switch {
		case err != nil:
			return err
		case len(list.Items) != 2 || !cluster.PodReady(&list.Items[0]) || !cluster.PodReady(&list.Items[1]):
			return errors.New("it does not have two pods that are ready")
		case list.Items[0].Spec.NodeName == list.Items[1].Spec.NodeName:
			return errors.Join(errors.New("both are on one"), pods.Delete(t.Context(), list.Items[0].Name, metav1.DeleteOptions{}))
		}
		return nil
	})
}

func (v values) installControlPlane(t testing.TB, n *cluster.Node, a assets, etcdServers []string) {
	t.Helper()
	for file, content := range a.files {
		write(t, n, file, content, 0o644)
	}
	v.addPod(t, n, "kube-apiserver", apiServerFlags+" etcd-servers="+strings.Join(etcdServers, ","), 0)
	etcd, err := tools.Etcd35(t.Context())
	cluster.Check(t, err)
	cluster.Check(t, files.Copy(etcd, n.Path("/opt/images/etcd")))
	v.install(t, n, unitDir+"etcd-member.service", "/etc/etcd/etcd.env")
	n.Must(t, "sh", "-ec", `mkdir -m 700 /var/lib/etcd; chmod -R 500 /etc/ssl/etcd; chown -R 232:232 /var/lib/etcd /etc/ssl/etcd
		systemctl enable --now etcd-member`)
}

func (v values) addPod(t testing.TB, n *cluster.Node, name, flags string, healthPort int32) {
	t.Helper()
	manifest, err := yaml.Marshal(staticPod(name, v.Images[name], flags, healthPort))
	cluster.Check(t, err)
	write(t, n, "/etc/kubernetes/manifests/"+name+".yaml", string(manifest), 0o644)
}

func (v values) install(t testing.TB, n *cluster.Node, paths ...string) {
	t.Helper()
	for _, file := range paths {
		write(t, n, file, v.fill(t, path.Base(file)), 0o644)
	}
}

func write(t testing.TB, n *cluster.Node, file, content string, mode os.FileMode) {
	t.Helper()
	n.WriteFile(t, file, content)
	cluster.Check(t, os.Chmod(n.Path(file), mode))
}
