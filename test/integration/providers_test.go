package integration

import (
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/eyewall-k8s/eyewall/test/loopback"
	"github.com/eyewall-k8s/eyewall/test/tools"
)

const taintedPool = `nodePools:
- {name: gpu, labels: {node-role.kubernetes.io/gpu: ""}, taints: ["gpu=true:NoSchedule"]}
`

func TestClusterWithFlannel(t *testing.T) {
	t.Parallel()
	c := loopback.New(t)
	k := startKubernetes(t, c, loopback.ClusterFile(noHeartbeats+taintedPool+`apiServer:
  extraArgs:
  - --oidc-issuer-url=https://`+c.Address(200)+`:8443
  - --oidc-client-id=kubernetes
  - --audit-policy-file=/etc/kubernetes/extra/audit.yaml
  - --audit-log-path=/var/log/audit/audit.log
  extraFiles:
  - name: audit.yaml
    content: |
      apiVersion: audit.k8s.io/v1
      kind: Policy
      rules: [{level: Metadata, resources: [{resources: [limitranges]}]}]
  extraVolumes: [{hostPath: /var/log/kubernetes/audit, mountPath: /var/log/audit}]
`))
	kubelet := k.addNodes(t)

	t.Run("the apiserver strictly accepts every object", func(t *testing.T) { acceptsRenderedObjects(t, k, "daemonset.apps/flannel") })
	t.Run("flannel may do what its manifest grants", func(t *testing.T) {
		k.expectAccess(t, serviceAccount("flannel"), true, "get pods", "get,list,watch nodes", "patch nodes/status")
		k.expectAccess(t, serviceAccount("flannel"), false, "patch,delete nodes,pods")
	})
	t.Run("a custom taint keeps DaemonSets off a node until its key is listed", func(t *testing.T) {
		k.awaitPlacement(t, map[string][]string{"flannel": {"c1", "w1"}, "kube-proxy": {"c1", "w1"}})
		k.Ctl("plan", "-f", k.File(t, "same.yaml", k.Ctl("config", "get").OK(t).Stdout)).OK(t).Says(t, "warning", "gpu", "daemonSetTolerations")
		set(k.Cluster, "daemonSetTolerations=[gpu]").OK(t)
		k.awaitPlacement(t, map[string][]string{"flannel": {"c1", "gpu1", "w1"}, "kube-proxy": {"c1", "gpu1", "w1"}})
	})
	t.Run("Nodes get the labels that a kubelet may not set", func(t *testing.T) {
		for name, selector := range map[string]string{
			"c1": "node.kubernetes.io/controller=true,node-role.kubernetes.io/control-plane", "gpu1": "node-role.kubernetes.io/gpu",
		} {
			loopback.Eventually(t, name+" alone has "+selector, func() error {
				nodes, err := k.admin.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{LabelSelector: selector})
				if err == nil && (len(nodes.Items) != 1 || nodes.Items[0].Name != name) {
					return fmt.Errorf("%d Nodes have it", len(nodes.Items))
				}
				return err
			})
		}
	})
	t.Run("each component has its own identity", func(t *testing.T) { eachComponentHasItsOwnIdentity(t, k) })
	t.Run("admin and bootstrap credentials are separate", func(t *testing.T) { adminAndBootstrapCredentialsAreSeparate(t, k) })
	t.Run("Kubernetes access ends with the person's", func(t *testing.T) { kubernetesAccessEndsWithThePersons(t, k) })
	t.Run("kubectl uses merged contexts", func(t *testing.T) { kubectlUsesMergedContexts(t, k) })
	t.Run("only kubelet client requests are approved unasked", func(t *testing.T) {
		onlyKubeletClientRequestsAreApprovedUnasked(t, k, kubelet)
	})
	t.Run("a kubelet is confined to its Node", func(t *testing.T) { kubeletIsConfinedToItsNode(t, k, kubelet) })
	t.Run("the audit log reaches the host", func(t *testing.T) { auditLogReachesTheHost(t, k) })
	t.Run("a worker drains and leaves", func(t *testing.T) { workerDrainsAndLeaves(t, k) })
}

func TestClusterWithCilium(t *testing.T) {
	t.Parallel()
	c := loopback.New(t)
	k := startKubernetes(t, c, loopback.ClusterFile(noHeartbeats+taintedPool+`network: {provider: cilium}
apiServer:
  extraArgs: [--authentication-config=/etc/kubernetes/extra/authentication.yaml]
  extraFiles:
  - name: authentication.yaml
    content: |
      apiVersion: apiserver.config.k8s.io/v1beta1
      kind: AuthenticationConfiguration
      anonymous: {enabled: true, conditions: [{path: /livez}]}
      jwt:
      - issuer: {url: "https://`+c.Address(200)+`:8443", audiences: [kubernetes]}
        claimMappings: {username: {claim: sub, prefix: "oidc:"}}
scheduler:
  extraArgs: [--config=/etc/kubernetes/extra/scheduler.yaml]
  extraFiles: [{name: scheduler.yaml, content: "{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration}"}]
`))
	k.addNodes(t)

	t.Run("the apiserver strictly accepts every object", func(t *testing.T) {
		acceptsRenderedObjects(t, k, "daemonset.apps/cilium", "deployment.apps/cilium-operator")
	})
	t.Run("the authentication config is in force", func(t *testing.T) {
		anonymous := kubernetes.NewForConfigOrDie(rest.AnonymousClientConfig(k.config)).RESTClient()
		check(t, anonymous.Get().AbsPath("/livez").Do(t.Context()).Error())
		if err := anonymous.Get().AbsPath("/version").Do(t.Context()).Error(); !apierrors.IsUnauthorized(err) {
			t.Errorf("an anonymous request for another path: got %v, want it unauthorized", err)
		}
	})
	t.Run("Cilium may do what its chart grants", func(t *testing.T) { ciliumHasItsGrants(t, k) })
	t.Run("agents and the operator are placed before any node is ready, and kube-proxy is not", func(t *testing.T) {
		k.awaitPlacement(t, map[string][]string{"cilium": {"c1", "w1"}, "cilium-operator": {"c1"}})
	})
	t.Run("wait names what is not ready, and returns when all is", func(t *testing.T) {
		k.Ctl("wait", "--for", "api").OK(t)
		k.Ctl("wait", "--for", "converged", "--nodes", "3").OK(t).Prints(t, "3 of 3")
		timesOut(t, c, wait("--for", "converged", "--nodes", "4"), "timed out", "3 of 4")
		timesOut(t, c, wait(), "waiting for ready", "kubelet on w1: its Node is not Ready", "coredns")
		k.Ctl("status", "--check").Fails(t, "its Node is not Ready")
		k.Ctl("node", "list").OK(t).Prints(t, "not-ready")
		loopback.Eventually(t, "the cluster is ready", func() error {
			k.runPods(t)
			return k.Ctl("wait", "--nodes", "3", "--timeout", "2s").Err()
		})
		loopback.Eventually(t, "the check passes", func() error { return k.Ctl("status", "--check").Err() })
	})
	t.Run("enabling kube-proxy turns off its replacement", func(t *testing.T) {
		replaced := func() string {
			settings, err := k.admin.CoreV1().ConfigMaps(system).Get(t.Context(), "cilium-config", metav1.GetOptions{})
			check(t, err)
			return settings.Data["kube-proxy-replacement"]
		}
		before := replaced()
		k.Ctl("component", "enable", "kube-proxy", "--yes").OK(t)
		if after := replaced(); before != "true" || after != "false" {
			t.Errorf("kube-proxy-replacement went from %s to %s", before, after)
		}
		_, err := k.admin.AppsV1().DaemonSets(system).Get(t.Context(), "kube-proxy", metav1.GetOptions{})
		check(t, err)
	})
}

// ciliumHasItsGrants follows the two ClusterRoles of Cilium's Helm chart, less the parts for features that are off.
func ciliumHasItsGrants(t *testing.T, k *kube) {
	k.expectAccess(t, serviceAccount("cilium"), true,
		"get,list,watch namespaces,services,pods,endpoints,nodes",
		"get,list,watch networkpolicies networking.k8s.io",
		"get,list,watch endpointslices discovery.k8s.io",
		"get,list,watch customresourcedefinitions apiextensions.k8s.io",
		"list,watch ciliumloadbalancerippools,ciliumclusterwideenvoyconfigs,"+
			"ciliumclusterwidenetworkpolicies,ciliumegressgatewaypolicies cilium.io",
		"list,watch ciliumendpoints,ciliumendpointslices,ciliumenvoyconfigs,ciliumidentities,ciliumlocalredirectpolicies cilium.io",
		"list,watch ciliumnetworkpolicies,ciliumnodes,ciliumnodeconfigs,ciliumcidrgroups,ciliuml2announcementpolicies cilium.io",
		"create,update ciliumidentities,ciliumnodes cilium.io",
		"create,get,patch,delete ciliumendpoints cilium.io",
		"get,update ciliumnodes,ciliumnodes/status cilium.io",
		"patch ciliumendpoints/status,ciliuml2announcementpolicies/status cilium.io",
	)
	k.expectAccess(t, serviceAccount("cilium-operator"), true,
		"get,list,watch,delete pods",
		"patch configmaps core kube-system/cilium-config",
		"list,watch,patch nodes", "patch nodes/status",
		"get,list,watch namespaces,services", "update,patch services/status",
		"get,list,watch endpointslices discovery.k8s.io",
		"create,update,deletecollection,patch,get,list,watch ciliumnetworkpolicies,ciliumclusterwidenetworkpolicies cilium.io",
		"patch,update ciliumnetworkpolicies/status,ciliumclusterwidenetworkpolicies/status cilium.io",
		"delete,list,watch ciliumendpoints,ciliumidentities cilium.io",
		"create,update,get,list,watch,delete ciliumnodes cilium.io",
		"update ciliumidentities,ciliumnodes/status,ciliumbgpclusterconfigs/status,ciliumbgppeerconfigs/status cilium.io",
		"create,update,get,list,watch,delete,patch ciliumendpointslices,ciliumenvoyconfigs,"+
			"ciliumbgppeerconfigs,ciliumbgpadvertisements,ciliumbgpnodeconfigs cilium.io",
		"get,list,watch ciliumloadbalancerippools,ciliumpodippools,ciliumbgpclusterconfigs,ciliumbgpnodeconfigoverrides cilium.io",
		"create ciliumpodippools cilium.io", "patch ciliumloadbalancerippools/status cilium.io",
		"deletecollection ciliumendpointslices cilium.io",
		"create,get,list,watch,update customresourcedefinitions apiextensions.k8s.io",
		"create,get,update leases coordination.k8s.io kube-system",
	)
	for _, account := range []string{"cilium", "cilium-operator"} {
		k.expectAccess(t, serviceAccount(account), false, "get,list secrets core kube-system", "create pods", "delete nodes")
	}
}

// addNodes gives the cluster the Nodes c1, w1 and the tainted gpu1. It returns the credentials of w1's kubelet.
func (k *kube) addNodes(t *testing.T) *rest.Config {
	t.Helper()
	w1, gpu := k.Worker(t, "w1"), k.Worker(t, "gpu1", "--pool", "gpu")
	// The tainted one comes first, so that whoever has seen the others has seen it.
	k.register(t, gpu)
	k.register(t, k.controller)
	return k.register(t, w1)
}

// awaitPlacement waits until exactly these apps have scheduled pods, on exactly these Nodes.
func (k *kube) awaitPlacement(t *testing.T, want map[string][]string) {
	t.Helper()
	loopback.Eventually(t, fmt.Sprint("pods are placed as ", want), func() error {
		pods, err := k.admin.CoreV1().Pods(system).List(t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName!="})
		check(t, err)
		got := map[string][]string{}
		for _, pod := range pods.Items {
			if app := pod.Spec.ServiceAccountName; pod.DeletionTimestamp == nil {
				got[app] = slices.Sorted(slices.Values(append(got[app], pod.Spec.NodeName)))
			} else {
				// No kubelet will confirm that it has stopped, and its successor waits for that.
				_ = k.admin.CoreV1().Pods(system).Delete(t.Context(), pod.Name, *metav1.NewDeleteOptions(0))
			}
		}
		if !maps.EqualFunc(got, want, slices.Equal) {
			return fmt.Errorf("they are placed as %v", got)
		}
		return nil
	})
}

// acceptsRenderedObjects has kubectl submit all that `ctl render` writes for the live config. An
// unknown field or a warning, such as one of deprecation, fails it.
func acceptsRenderedObjects(t *testing.T, k *kube, among ...string) {
	out := t.TempDir()
	liveFile := k.File(t, "live.yaml", k.Ctl("config", "get").OK(t).Stdout)
	k.Ctl("render", "-f", liveFile, "--controller", "c1="+k.controller.Address, "--out", out).OK(t)
	bin, err := tools.Kubernetes(t.Context(), tools.KubernetesVersion())
	check(t, err)
	kubectl := exec.CommandContext(t.Context(), filepath.Join(bin, "kubectl"),
		"apply", "--server-side", "--force-conflicts", "--dry-run=server",
		"--validate=strict", "--warnings-as-errors", "--recursive", "-f", filepath.Join(out, "manifests"))
	kubectl.Env = []string{"HOME=" + t.TempDir(), "KUBECONFIG=" + k.File(t, "kubeconfig", k.Ctl("kubeconfig", "admin").OK(t).Stdout)}
	output, err := kubectl.CombinedOutput()
	if err != nil {
		t.Fatalf("kubectl: %v\n%s", err, output)
	}
	expectIn(t, string(output), append(among, "deployment.apps/coredns", "kubelet-delete")...)
}
