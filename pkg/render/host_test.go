package render_test

import (
	"bytes"
	"encoding/base64"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	kubeletv1 "k8s.io/kubelet/config/v1beta1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestAWorkerHoldsNoSecretButTheBootstrapToken(t *testing.T) {
	target := clusterFile(t, "full")
	keys := target.Keys
	secrets := [][]byte{
		keys.Kubernetes.Signer.Secret, keys.Etcd.Signer.Secret, keys.Aggregation.Signer.Secret, keys.ServiceAccount.Signer.Secret,
		keys.Encryption.Signer.Secret, []byte("kind: Policy"), []byte("system:masters"),
	}
	holds := func(n render.Node) (found int) {
		spec := hostSpec(t, target, n)
		proto.Merge(spec, render.Routes(target, []render.Node{controller(1), n}))
		data, err := proto.Marshal(spec)
		if err != nil {
			t.Fatal(err)
		}
		for _, secret := range secrets {
			if bytes.Contains(data, secret) || bytes.Contains(data, base64.StdEncoding.AppendEncode(nil, secret)) {
				found++
			}
		}
		return found
	}
	// The keys of the etcd and aggregation CAs reach no host at all.
	wantEqual(t, "secrets on a controller", holds(controller(1)), len(secrets)-2)
	for _, pool := range []string{config.DefaultPool, "spot", "unknown"} {
		wantEqual(t, "secrets in pool "+pool, holds(worker(pool)), 0)
	}
}

func TestAWorkersCertificatesNameOnlyItself(t *testing.T) {
	spec := hostSpec(t, cluster(t), worker(config.DefaultPool))
	serving, health := certificateAt(spec, render.KubeletServingFile), certificateAt(spec, render.HealthClientFile)
	wantEqual(t, "addresses", serving.GetIpAddresses(), []string{"192.0.2.21"})
	wantEqual(t, "names", serving.GetDnsNames(), nil)
	wantEqual(t, "the serving certificate is a client", serving.GetClient(), false)
	wantEqual(t, "the health certificate is a client", health.GetClient(), true)
	wantEqual(t, "its groups", health.GetOrganizations(), nil)
}

func TestTheKubeletUsesTheLocalProxyOrTheLoadBalancer(t *testing.T) {
	for apiServer, want := range map[string]string{
		"{}":                  "https://127.0.0.1:7445",
		"{localProxy: false}": "https://192.0.2.11:6443",
		"{hosts: [api.example.com], externalPort: 443}": "https://api.example.com:443",
		"{hosts: [api.example.com], localProxy: true}":  "https://127.0.0.1:7445",
	} {
		spec := hostSpec(t, cluster(t, "apiServer: "+apiServer), worker(config.DefaultPool))
		bootstrap := decode[clientcmdv1.Config](t, []byte(fileAt(t, spec, bundle.BootstrapKubeconfig)))
		wantEqual(t, apiServer, spec.GetKubelet().GetServer(), want)
		wantEqual(t, apiServer, bootstrap.Clusters[0].Cluster, clientcmdv1.Cluster{Server: want, CertificateAuthority: render.CAFile})
		proxied := strings.HasSuffix(want, ":7445")
		wantEqual(t, apiServer+" has a proxy", spec.GetProxy() != nil, proxied)
		wantEqual(t, apiServer+" has its certificate", certificateAt(spec, render.HealthClientFile) != nil, proxied)
	}
}

func TestAnUnknownPoolRendersAsTheDefault(t *testing.T) {
	target := cluster(t, "nodePools: [{name: default, labels: {tier: general}, kubelet: {config: {maxPods: 9}}}]")
	if !proto.Equal(hostSpec(t, target, worker("removed")), hostSpec(t, target, worker(config.DefaultPool))) {
		t.Error("the two differ")
	}
}

func TestKubeletOverlaysMergeAndKeepZeros(t *testing.T) {
	target := cluster(t,
		"kubelet: {config: {maxPods: 200, oomScoreAdj: 0, serializeImagePulls: true, authentication: {webhook: {cacheTTL: 1m}}}}",
		"nodePools: [{name: small, kubelet: {config: {maxPods: 20}}}]")
	got := decode[kubeletv1.KubeletConfiguration](t, hostSpec(t, target, worker("small")).GetKubelet().GetConfig())
	wantEqual(t, "maxPods", got.MaxPods, 20)
	wantEqual(t, "oomScoreAdj", got.OOMScoreAdj, new(int32(0)))
	wantEqual(t, "serializeImagePulls", got.SerializeImagePulls, new(true))
	wantEqual(t, "the user's field", got.Authentication.Webhook.CacheTTL.Minutes(), 1)
	wantEqual(t, "ours beside it", got.Authentication.Webhook.Enabled, new(true))
	wantEqual(t, "anonymous access", got.Authentication.Anonymous.Enabled, new(false))
	wantEqual(t, "the read-only port", got.ReadOnlyPort, 0)
}

func TestLabelsAndTaintsRestartNoKubelet(t *testing.T) {
	before := hostSpec(t, cluster(t, "nodePools: [{name: gpu}]"), worker("gpu"))
	target := cluster(t, "nodePools: [{name: gpu, labels: {a: b}, taints: [{key: gpu, effect: NoSchedule}]}]")
	after := hostSpec(t, target, worker("gpu"))
	wantEqual(t, "restarted", restarted(before, after), nil)
	wantEqual(t, "taints", decode[kubeletv1.KubeletConfiguration](t, after.GetKubelet().GetConfig()).RegisterWithTaints,
		[]corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}})
	wantFlag(t, after.GetKubelet().GetArgs(), "node-labels", "a=b,eyewall.io/node-id=id-w1,eyewall.io/pool=gpu")
}

func TestAPoolsKubeletFlagsReplaceTheClusters(t *testing.T) {
	target := cluster(t, "kubelet: {extraArgs: [--v=1, --max-pods=9]}", "nodePools: [{name: edge, kubelet: {extraArgs: [--v=4]}}]")
	args := hostSpec(t, target, worker("edge")).GetKubelet().GetArgs()
	wantFlag(t, args, "v", "4")
	wantFlag(t, args, "max-pods", "9")
}

func TestControllersAreLabelledAndTainted(t *testing.T) {
	for _, pools := range []string{"[]", "[{name: controller}]",
		"[{name: controller, taints: ['node-role.kubernetes.io/controller:NoSchedule']}]"} {
		target, n := cluster(t, "nodePools: "+pools), controller(1)
		node := render.Applier(target, n, []render.Node{n}, nil).GetApplier().GetNodes()[0]
		wantEqual(t, "labels", node.GetLabels(), map[string]string{
			"node.kubernetes.io/controller": "true", "node-role.kubernetes.io/control-plane": "",
			bundle.PoolLabel: "controller", bundle.NodeIDLabel: "id-c1",
		})
		if taints := node.GetTaints(); len(taints) != 1 ||
			!proto.Equal(taints[0], &pb.Taint{Key: "node-role.kubernetes.io/controller", Effect: "NoSchedule"}) {
			t.Errorf("pools %s: taints are %v", pools, taints)
		}
		// A kubelet does not start with a role label, and a host that is rendered offline has no ID.
		n.ID = ""
		wantFlag(t, hostSpec(t, target, n).GetKubelet().GetArgs(), "node-labels", "eyewall.io/pool=controller,node.kubernetes.io/controller=true")
	}
}

func TestTheRoutedNetworkFollowsItsToggle(t *testing.T) {
	const routed = "network: {provider: routed}"
	n := worker(config.DefaultPool)
	for name, test := range map[string]struct {
		lines     []string
		want      *pb.RoutedNetwork
		podCIDRs  []string
		allocates string
	}{
		"enabled": {[]string{routed}, &pb.RoutedNetwork{
			Subnets: []string{"10.20.7.0/24"}, ClusterRanges: []string{"10.20.0.0/14"},
			Routes: []*pb.Route{{Subnet: "10.20.7.0/24", Gateway: "192.0.2.21"}},
		}, []string{"10.20.7.0/24"}, "false"},
		"disabled": {[]string{routed, "components: {cni: {enable: false}}"}, nil, []string{"10.20.7.0/24"}, "false"},
		"kept": {
			[]string{routed, "components: {cni: {enable: false, keep: true}}"}, &pb.RoutedNetwork{Keep: true}, []string{"10.20.7.0/24"}, "false",
		},
		"flannel": {nil, nil, nil, "true"},
	} {
		t.Run(name, func(t *testing.T) {
			target := cluster(t, test.lines...)
			spec := hostSpec(t, target, n)
			proto.Merge(spec, render.Routes(target, []render.Node{n}))
			if !proto.Equal(spec.GetNetwork(), test.want) {
				t.Errorf("got %v, want %v", spec.GetNetwork(), test.want)
			}
			wantEqual(t, "pod CIDRs", render.Applier(target, controller(1), []render.Node{n}, nil).GetApplier().GetNodes()[0].GetPodCidrs(),
				test.podCIDRs)
			wantFlag(t, command(t, target, bundle.ControllerManager), "allocate-node-cidrs", test.allocates)
		})
	}
}

func TestAUsersStaticPodRunsInItsPoolsOnly(t *testing.T) {
	target := clusterFile(t, "full")
	wantEqual(t, "pods in another pool", len(hostSpec(t, target, worker(config.DefaultPool)).GetStaticPods()), 0)
	rendered := hostSpec(t, target, worker("spot")).GetStaticPods()[0]
	pod := decode[corev1.Pod](t, rendered.GetManifest())
	wantEqual(t, "the hash", pod.Annotations[bundle.SpecHashAnnotation], rendered.GetHash())
	wantEqual(t, "the pod", rendered.GetNamespace()+"/"+rendered.GetPodName(), "default/cache")
	wantEqual(t, "an empty object with a meaning", pod.Spec.Volumes[0].EmptyDir, &corev1.EmptyDirVolumeSource{})
}

func TestTextThatLooksLikeAnotherTypeKeepsItsSpelling(t *testing.T) {
	target := cluster(t, `daemonSetTolerations: ["no"]`, `etcd: {extraEnv: {A: "012345", B: "1.30", C: "no", D: "1e3", E: "null"}}`)
	target.Configs.Kubelet.Name = "012345"
	spec := hostSpec(t, target, controller(1))
	// Decoded with no type to steer by, as the kubelet first does, unquoted text would change its type.
	manifest := decode[map[string]any](t, spec.GetStaticPods()[0].GetManifest())
	var values []any
	for _, variable := range manifest["spec"].(map[string]any)["containers"].([]any)[0].(map[string]any)["env"].([]any) {
		values = append(values, variable.(map[string]any)["value"])
	}
	wantEqual(t, "variables", values, []any{"012345", "1.30", "no", "1e3", "null"})
	bootstrap := decode[map[string]any](t, []byte(fileAt(t, spec, bundle.BootstrapKubeconfig)))
	wantEqual(t, "the cluster's name", bootstrap["clusters"].([]any)[0].(map[string]any)["name"], any("012345"))
	wantEqual(t, "the toleration", allPods(t, target)["kube-proxy"].Tolerations[2].Key, "no")
}

func TestANodeWithNoAddressIsRefused(t *testing.T) {
	if _, err := render.Host(cluster(t), render.Node{Name: "w9"}); err == nil || !strings.Contains(err.Error(), "w9") {
		t.Errorf("got %v, want an error that names the node", err)
	}
}
