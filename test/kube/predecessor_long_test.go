//go:build long

package kube

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	kubewatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/kube"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/tools"
)

const (
	dnsDeployment  = `{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: kube-system, name: coredns}}`
	proxyDaemonSet = `{apiVersion: apps/v1, kind: DaemonSet, metadata: {namespace: kube-system, name: kube-proxy}}`
	oldCorefile    = `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: kube-system, name: coredns}}`
)

// adopted is a cluster of three Nodes with the CoreDNS and the kube-proxy of another tool.
type adopted struct {
	*pool
	tool, mode, service  string
	podCIDR, serviceCIDR string
}

func newAdopted(t *testing.T, tool string) *adopted {
	return adoptedIn(t, tool, "10.20.0.0/14", "10.3.0.0/16")
}

func adoptedIn(t *testing.T, tool, podCIDR, serviceCIDR string) *adopted {
	c := clusterOn(t, withControllers(t, "--service-cluster-ip-range="+serviceCIDR))
	c.ns = metav1.NamespaceSystem
	a := &adopted{pool: poolIn(c, 3), tool: tool, podCIDR: podCIDR, serviceCIDR: serviceCIDR}
	for _, name := range a.nodes {
		a.patch(node(name), `{metadata: {labels: {kubernetes.io/os: linux}}}`)
	}
	if tool == "kubeadm" {
		a.mode, a.service = "iptables", "kube-dns"
		a.installKubeadms()
	} else {
		a.mode, a.service = "ipvs", "coredns"
		a.installTyphoons()
	}
	a.service = `{apiVersion: v1, kind: Service, metadata: {namespace: kube-system, name: ` + a.service + `}}`
	// Kubernetes replaces at once every daemon pod that has been ready for less than the new minReadySeconds.
	established := func(pod corev1.Pod) bool {
		return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue && time.Since(c.LastTransitionTime.Time) > 4*time.Second
		})
	}
	a.eventually("the tool's pods", func() bool { return a.count(established) == 5 })
	return a
}

func (a *adopted) installKubeadms() {
	writeFile(a.server.path("kubeadm.yaml"), fmt.Appendf(nil, `
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: 192.0.2.11}
nodeRegistration: {name: c1, criSocket: "unix://%s"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: %s
networking: {podSubnet: %q, serviceSubnet: %q}
`, a.server.path("none.sock"), tools.KubernetesVersion(), a.podCIDR, a.serviceCIDR))
	cmd := exec.CommandContext(a.Context(), must(tools.Kubeadm(a.Context(), tools.KubernetesVersion())),
		"init", "phase", "addon", "all", "--config", a.server.path("kubeadm.yaml"), "--kubeconfig", a.server.path("kubeconfig"))
	cmd.Env = []string{}
	if output, err := cmd.CombinedOutput(); err != nil {
		a.Fatalf("kubeadm: %v\n%s", err, output)
	}
}

// installTyphoons makes objects with the names, the selectors and the flags of Typhoon's.
func (a *adopted) installTyphoons() {
	for _, manifest := range []string{
		`{apiVersion: v1, kind: ServiceAccount, metadata: {name: coredns}}`,
		`{apiVersion: v1, kind: ServiceAccount, metadata: {name: kube-proxy}}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: kubelet-delete},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: the-operators-own}}`,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: coredns},
  data: {Corefile: ".:53 {\n errors\n forward . /etc/resolv.conf\n cache 30\n loop\n reload\n loadbalance\n}\n"}}`,
		`{apiVersion: v1, kind: Service, metadata: {name: coredns, labels: {k8s-app: coredns}, annotations: {prometheus.io/scrape: "true"}},
  spec: {clusterIP: 10.3.0.10, selector: {k8s-app: coredns}, ports: [{name: dns, port: 53, protocol: UDP}, {name: dns-tcp, port: 53}]}}`,
		`{apiVersion: apps/v1, kind: Deployment, metadata: {name: coredns, labels: {k8s-app: coredns}}, spec: {replicas: 2,
  strategy: {rollingUpdate: {maxUnavailable: 1}}, selector: {matchLabels: &labels {tier: control-plane, k8s-app: coredns}},
  template: {metadata: {labels: *labels}, spec: {serviceAccountName: coredns,
    volumes: [{name: config, configMap: {name: coredns, items: [{key: Corefile, path: Corefile}]}}],
    containers: [{name: coredns, image: "dns:old", args: [-conf, /etc/coredns/Corefile], resources: {limits: {memory: 170Mi}},
      livenessProbe: {httpGet: {port: 8080}, initialDelaySeconds: 60}, volumeMounts: [{name: config, mountPath: /etc/coredns}]}]}}}}`,
		`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: kube-proxy, labels: &labels {tier: node, k8s-app: kube-proxy}}, spec: {
  selector: {matchLabels: *labels}, template: {metadata: {labels: *labels}, spec: {hostNetwork: true, serviceAccountName: kube-proxy,
    volumes: [{name: kubeconfig, configMap: {name: kubeconfig-in-cluster}}],
    containers: [{name: kube-proxy, image: "proxy:old", volumeMounts: [{name: kubeconfig, mountPath: /etc/kubernetes}],
      command: [kube-proxy, --cluster-cidr=10.20.0.0/14, --metrics-bind-address=0.0.0.0, --proxy-mode=ipvs]}]}}}}`,
	} {
		a.kubectl(manifest, "apply", "-f", "-")
	}
}

// addons renders the core addon and the components. dns and proxy are their fields, and lines are more of the cluster file.
func (a *adopted) addons(dns, proxy string, lines ...string) []*pb.Addon {
	if !strings.Contains(proxy, "mode:") {
		proxy += ", mode: " + a.mode
	}
	c := must(config.Load(fmt.Appendf(nil, "apiVersion: eyewall/v1\nkind: Cluster\nname: a\nkubernetesVersion: %s\n"+
		"network: {provider: none, podCIDR: %q, serviceCIDR: %q}\ncomponents: {coredns: {%s}, kubeProxy: {%s}}\n%s",
		tools.KubernetesVersion(), a.podCIDR, a.serviceCIDR, dns, proxy, strings.Join(lines, "\n")), config.Options{}))
	spec := must(render.Addons(&render.Target{Configs: render.Uniform(c), Controllers: make([]render.Node, 1), AdoptedFrom: a.tool}))
	return spec.GetApplier().GetAddons()
}

// snapshot prints every object that the other tool or Eyewall could have made, without what Kubernetes keeps for itself.
func (a *adopted) snapshot() map[string]string {
	all := map[string]string{}
	for _, name := range []string{
		"configmaps.v1.", "services.v1.", "serviceaccounts.v1.", "deployments.v1.apps", "daemonsets.v1.apps",
		"clusterroles.v1.rbac.authorization.k8s.io", "clusterrolebindings.v1.rbac.authorization.k8s.io",
	} {
		resource, _ := schema.ParseResourceArg(name)
		list, err := a.server.admin.Resource(*resource).List(a.Context(), metav1.ListOptions{LabelSelector: "eyewall.io/addon!=eyewall"})
		a.ok(err)
		for _, o := range list.Items {
			for _, path := range []string{
				"status", "metadata managedFields", "metadata resourceVersion", "metadata generation",
				"metadata annotations deployment.kubernetes.io/revision", "metadata annotations deprecated.daemonset.template.generation",
			} {
				unstructured.RemoveNestedField(o.Object, strings.Fields(path)...)
			}
			if o.GetName() != kube.InventoryName {
				all[o.GetKind()+" "+o.GetName()] = string(must(yaml.Marshal(o.Object)))
			}
		}
	}
	return all
}

func (a *adopted) wantSnapshot(when string, want map[string]string) {
	a.Helper()
	got := a.snapshot()
	for _, name := range slices.Concat(slices.Collect(maps.Keys(got)), slices.Collect(maps.Keys(want))) {
		if got[name] != want[name] {
			a.Fatalf("%s, %s is\n%s\nwant\n%s", when, name, got[name], want[name])
		}
	}
}

// guard fails the test if, after any event, the DNS Service has no ready pod, a Node has two kube-proxies, or two Nodes have none.
func (a *adopted) guard() {
	service := a.get(a.service)
	selector, _, _ := unstructured.NestedStringMap(service.Object, "spec", "selector")
	list := must(a.core.Pods(a.ns).List(a.Context(), metav1.ListOptions{}))
	pods := map[types.UID]corev1.Pod{}
	for _, pod := range list.Items {
		pods[pod.UID] = pod
	}
	events := must(a.core.Pods(a.ns).Watch(a.Context(), metav1.ListOptions{ResourceVersion: list.ResourceVersion}))
	var running sync.WaitGroup
	running.Go(func() {
		for event := range events.ResultChan() {
			changed, isPod := event.Object.(*corev1.Pod)
			if !isPod {
				break
			}
			if pods[changed.UID] = *changed; event.Type == kubewatch.Deleted {
				delete(pods, changed.UID)
			}
			servers, proxies, hosts := 0, 0, map[string]int{}
			for _, pod := range pods {
				if pod.Labels["k8s-app"] == "kube-proxy" && pod.Spec.NodeName != "" {
					if hosts[pod.Spec.NodeName]++; podReady(pod) {
						proxies++
					}
				} else if podReady(pod) && labels.SelectorFromSet(selector).Matches(labels.Set(pod.Labels)) {
					servers++
				}
			}
			if servers == 0 || proxies < len(a.nodes)-1 || slices.Max(slices.Collect(maps.Values(hosts))) > 1 {
				a.Errorf("after %s %s: %d DNS servers and %d proxies are ready, and the Nodes have %v",
					event.Type, changed.Name, servers, proxies, hosts)
			}
		}
		if a.Context().Err() == nil {
			a.Error("the watch of the pods ended early")
		}
	})
	a.Cleanup(running.Wait)
}

// dryRun returns what the plan refuses, and what it shows as replaced.
func (a *adopted) dryRun(after []*pb.Addon) (refused, replaced string) {
	a.Helper()
	client := must(kube.Dial(a.server.url(), a.server.ca.pem, must(os.ReadFile(a.server.path("admin.pem")))))
	defer client.Close()
	run := client.DryRun(a.Context(), a.addons("enable: false", "enable: false"), after)
	if run.GetSkipped() != "" || len(run.GetUnsure()) > 0 {
		a.Errorf("the dry run is unsure: %v", run)
	}
	text := func(findings []*pb.Finding) (lines string) {
		for _, finding := range findings {
			lines += finding.GetObject() + ": " + finding.GetReason() + "\n"
		}
		return lines
	}
	return text(run.GetRefused()), text(run.GetReplaced())
}

// oneWriteEach returns the URL of an apiserver that takes one write to each object of the components. cut closes at a second.
func (a *adopted) oneWriteEach() (address string, cut chan struct{}) {
	forward := httputil.NewSingleHostReverseProxy(must(url.Parse(a.server.url())))
	forward.Transport, forward.FlushInterval = must(rest.TransportFor(a.server.config)), -1
	forward.ErrorHandler = func(http.ResponseWriter, *http.Request, error) {}
	cut = make(chan struct{})
	var written sync.Map
	closeCut := sync.OnceFunc(func() { close(cut) })
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		component := strings.HasSuffix(r.URL.Path, "dns") || strings.HasSuffix(r.URL.Path, "kube-proxy")
		if component && r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") {
			if _, again := written.LoadOrStore(r.URL.Path, true); again {
				closeCut()
				http.Error(w, "cut off", http.StatusServiceUnavailable)
				return
			}
		}
		forward.ServeHTTP(w, r)
	}))
	pair := a.server.ca.issue("apiserver")
	check(server.Listener.Close())
	server.Listener, server.TLS = listen(), &tls.Config{Certificates: []tls.Certificate{must(tls.X509KeyPair(pair, pair))}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	a.Cleanup(server.Close)
	return server.URL, cut
}
