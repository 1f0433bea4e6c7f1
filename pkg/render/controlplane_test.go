package render_test

import (
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/render"
)

func TestTheSchedulerGetsNoPortFlag(t *testing.T) {
	args := command(t, cluster(t), bundle.Scheduler)
	wantFlag(t, args, "port")
	wantFlag(t, args, "secure-port", "10259")
}

func TestASchedulerConfigGetsTheCredentials(t *testing.T) {
	target := cluster(t, `scheduler:
  extraArgs: [--config=/etc/kubernetes/extra/profiles.yaml]
  extraFiles: [{name: profiles.yaml, content: "{kind: KubeSchedulerConfiguration, clientConnection: {qps: 99}}"}]`)
	wantEqual(t, "the file", fileAt(t, hostSpec(t, target, controller(1)), "/etc/kubernetes/extra/kube-scheduler/profiles.yaml"),
		`clientConnection:
  kubeconfig: /etc/kubernetes/pki/kube-scheduler/kubeconfig
  qps: 99
kind: KubeSchedulerConfiguration
`)
}

func TestTheExternalPortChangesOnlyWhatClientsDial(t *testing.T) {
	target := cluster(t, "apiServer: {hosts: ['2001:db8::1', api.example.com], externalPort: 443}")
	wantFlag(t, command(t, target, bundle.APIServer), "secure-port", "6443")
	wantEqual(t, "with hosts", render.ExternalURL(target.Configs.APIServer, controller(1)), "https://[2001:db8::1]:443")
	wantEqual(t, "without", render.ExternalURL(cluster(t).Configs.APIServer, controller(1)), "https://192.0.2.11:6443")
}

func TestTheControlPlaneFollowsTheEtcdMember(t *testing.T) {
	target, n := cluster(t), controller(2)
	n.Etcd = nil
	wantEqual(t, "pods before etcd knows the host", len(hostSpec(t, target, n).GetStaticPods()), 0)

	n.Etcd = &render.EtcdMember{InitialCluster: "c1=https://192.0.2.11:2380,c2=https://192.0.2.12:2380", Learner: true}
	learner := hostSpec(t, target, n)
	pods := staticPods(t, learner)
	wantEqual(t, "a learner's pods", slices.Collect(maps.Keys(pods)), []string{bundle.Etcd})
	wantFlag(t, pods[bundle.Etcd].Containers[0].Command, "initial-cluster-state", "existing")
	wantEqual(t, "a learner's probe", learner.GetStaticPods()[0].GetProbe().GetUrl(), "http://127.0.0.1:2381/livez")
	wantEqual(t, "data required before the first start", learner.GetStaticPods()[0].GetRequiresData(), "")

	n.Etcd.Learner, n.Etcd.Started = false, true
	voter := hostSpec(t, target, n)
	wantEqual(t, "a voter's pods", len(voter.GetStaticPods()), 4)
	wantEqual(t, "data required", voter.GetStaticPods()[0].GetRequiresData(), "/var/lib/etcd/member/wal")
	wantEqual(t, "restarted by the promotion", restarted(learner, voter), nil)
}

func TestWhatEachChangeRestarts(t *testing.T) {
	const etcd, api, manager, scheduler = bundle.Etcd, bundle.APIServer, bundle.ControllerManager, bundle.Scheduler
	const aggregation = "apiServer: {aggregation: true, extraFiles: [{name: policy, content: one}]}"
	reconfigure := func(lines ...string) func(*render.Target) {
		return func(target *render.Target) { target.Configs = cluster(t, lines...).Configs }
	}
	newer := clusterAt(t, "v1.35.1", aggregation).Configs.Etcd
	for name, test := range map[string]struct {
		change func(*render.Target)
		want   []string
	}{
		"growth": {func(target *render.Target) {
			target.Controllers = append(target.Controllers, controller(2), controller(3))
			target.Servers = append(target.Servers, "192.0.2.12:7443")
		}, nil},
		"a new bootstrap token":  {func(target *render.Target) { target.Keys.BootstrapToken = tokens(2, 1, 2) }, nil},
		"a new signer of the CA": {func(target *render.Target) { target.Keys.Kubernetes = ring("kubernetes", 2, 2, 1) }, nil},
		"a new aggregation CA":   {func(target *render.Target) { target.Keys.Aggregation = ring("aggregation", 1, 1, 2) }, nil},
		"the lifetime of leaves": {reconfigure(aggregation, "certificates: {lifetime: 100h}"), nil},
		"dropping a CA": {func(target *render.Target) {
			target.Keys.Kubernetes = ring("kubernetes", 1, 1)
		}, []string{api, manager, scheduler, "kubelet"}},
		"trusting a new etcd CA": {func(target *render.Target) { target.Keys.Etcd = ring("etcd", 1, 1, 2) }, []string{etcd, api}},
		"accepting an account key": {func(target *render.Target) {
			target.Keys.ServiceAccount = ring("service-account", 1, 1, 2)
		}, []string{api}},
		"signing with that key": {func(target *render.Target) {
			target.Keys.ServiceAccount = ring("service-account", 2, 1, 2)
		}, []string{api, manager}},
		"a new encryption key":    {func(target *render.Target) { target.Keys.Encryption = ring("encryption", 1, 1, 2) }, []string{api}},
		"an extra file":           {reconfigure(strings.Replace(aggregation, "one", "two", 1)), []string{api}},
		"upgrading etcd's part":   {func(target *render.Target) { target.Configs.Etcd = newer }, nil},
		"upgrading the apiserver": {func(target *render.Target) { target.Configs.APIServer = newer }, []string{api}},
		"upgrading the managers":  {func(target *render.Target) { target.Configs.Managers = newer }, []string{manager, scheduler}},
		"upgrading the kubelet": {
			func(target *render.Target) { target.Configs.Kubelet = newer }, []string{etcd, api, manager, scheduler, "kubelet"},
		},
		"upgrading the addons part": {func(target *render.Target) { target.Configs.Addons = newer }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			target := cluster(t, aggregation)
			target.Keys.Kubernetes = ring("kubernetes", 1, 1, 2)
			before := hostSpec(t, target, controller(1))
			test.change(target)
			wantEqual(t, "restarted", restarted(before, hostSpec(t, target, controller(1))), test.want)
		})
	}
}

func TestTheSignerIsOneCertificateWhileTwoAreTrusted(t *testing.T) {
	target := cluster(t)
	target.Keys.Kubernetes = ring("kubernetes", 2, 1, 2)
	spec, args := hostSpec(t, target, controller(1)), command(t, target, bundle.ControllerManager)
	wantEqual(t, "the signer", fileAt(t, spec, flagValues(args, "cluster-signing-cert-file")[0]),
		"public kubernetes 2\nprivate kubernetes 2\n")
	for _, flag := range []string{"root-ca-file", "client-ca-file"} {
		wantEqual(t, flag, fileAt(t, spec, flagValues(args, flag)[0]), "public kubernetes 1\npublic kubernetes 2\n")
	}
	wantEqual(t, "the generation of a leaf", certificateAt(spec, render.KubeletServingFile).GetGeneration(), 2)
}

func TestSecretsAreEncryptedWithTheSignerFirst(t *testing.T) {
	target := cluster(t)
	target.Keys.Encryption = ring("encryption", 2, 3, 1, 2)
	file := fileAt(t, hostSpec(t, target, controller(1)), flagValues(command(t, target, bundle.APIServer), "encryption-provider-config")[0])
	order := slices.DeleteFunc(strings.Fields(file), func(word string) bool {
		return !strings.HasPrefix(word, "generation-") && word != "identity:"
	})
	wantEqual(t, "order", order, []string{"generation-2", "generation-1", "generation-3", "identity:"})
}

func TestEachPodReadsOnlyItsOwnCredentials(t *testing.T) {
	spec := hostSpec(t, cluster(t, "apiServer: {aggregation: true}"), controller(1))
	owners := map[string]uint32{}
	for _, directory := range spec.GetDirectories() {
		owners[directory.GetPath()] = directory.GetOwner()
	}
	for _, file := range spec.GetFiles() {
		owners[file.GetPath()] = file.GetOwner()
	}
	for _, certificate := range spec.GetCertificates() {
		owners[certificate.GetPath()] = certificate.GetOwner()
	}
	users := map[uint32]bool{0: true}
	for name, pod := range staticPods(t, spec) {
		user, own := uint32(*pod.SecurityContext.RunAsUser), bundle.PKIDir+"/"+name
		if users[user] {
			t.Errorf("%s runs as root or as another pod's user, %d", name, user)
		}
		users[user] = true
		wantEqual(t, "the owner of "+own, owners[own], user)
		for _, volume := range pod.Volumes {
			if dir := volume.HostPath.Path; strings.HasPrefix(dir, bundle.KubernetesDir) && dir != own {
				t.Errorf("%s mounts %s", name, dir)
			}
		}
		for _, arg := range pod.Containers[0].Command {
			if _, file, _ := strings.Cut(arg, "="); strings.HasPrefix(file, bundle.KubernetesDir) &&
				(path.Dir(file) != own || owners[file] != user) {
				t.Errorf("%s cannot read %s", name, arg)
			}
		}
	}
}

func TestOnlyTheApplierIsInSystemMasters(t *testing.T) {
	for _, certificate := range hostSpec(t, clusterFile(t, "full"), controller(1)).GetCertificates() {
		wantEqual(t, certificate.GetPath(), slices.Contains(certificate.GetOrganizations(), "system:masters"),
			certificate.GetPath() == render.ApplierClientFile)
	}
}

func TestRepeatedFlagsKeepTheirOrderAndCommas(t *testing.T) {
	args := command(t, cluster(t, `apiServer:
  extraArgs:
    - --service-account-issuer=https://new.example.com
    - --feature-gates=A=true,B=false
    - --service-account-issuer=https://a-old.example.com`), bundle.APIServer)
	wantFlag(t, args, "service-account-issuer", "https://new.example.com", "https://a-old.example.com")
	wantFlag(t, args, "service-account-jwks-uri", "https://new.example.com/openid/v1/jwks")
	wantFlag(t, args, "feature-gates", "A=true,B=false")
}

func TestNodeRestrictionSurvivesAUsersAdmissionPlugins(t *testing.T) {
	target := cluster(t)
	target.Configs.APIServer.APIServer.ExtraArgs = []string{"--enable-admission-plugins=AlwaysPullImages"}
	wantFlag(t, command(t, target, bundle.APIServer), "enable-admission-plugins", "NodeRestriction", "AlwaysPullImages")
}

func TestAnonymousAccessIsOffUnlessTheUsersFileDecides(t *testing.T) {
	const flag = "--authentication-config=/etc/kubernetes/extra/authn.yaml"
	for _, test := range []struct {
		arg, content string
		want         []string
	}{
		{flag, "jwt: []", []string{"false"}},
		{flag, "anonymous: {enabled: true}", nil},
		{flag, "anonymous: {enabled: false}", nil},
		{"--v=1", "anonymous: {enabled: true}", []string{"false"}},
	} {
		target := cluster(t, "apiServer: {extraArgs: ["+test.arg+"], extraFiles: [{name: authn.yaml, content: '"+test.content+"'}]}")
		wantFlag(t, command(t, target, bundle.APIServer), "anonymous-auth", test.want...)
	}
}

func TestAggregationIsOffByDefault(t *testing.T) {
	wantFlag(t, command(t, cluster(t), bundle.APIServer), "requestheader-client-ca-file")
	wantFlag(t, command(t, cluster(t, "apiServer: {aggregation: true}"), bundle.APIServer), "requestheader-allowed-names",
		"front-proxy-client")
}

func TestTyphoonsFrontProxyStaysAllowed(t *testing.T) {
	target := cluster(t, "apiServer: {aggregation: true}")
	target.AdoptedFrom = "typhoon"
	wantFlag(t, command(t, target, bundle.APIServer), "requestheader-allowed-names", "front-proxy-client,kube-apiserver")
}

func TestAUsersVolumeReplacesOursAtTheSamePath(t *testing.T) {
	target := cluster(t, "scheduler: {extraVolumes: [{hostPath: /opt/certs, mountPath: /certs, readOnly: true}]}")
	target.Configs.Managers.Scheduler.ExtraVolumes[0].MountPath = "/etc/ssl/certs"
	mounts := slices.DeleteFunc(allPods(t, target)[bundle.Scheduler].Containers[0].VolumeMounts,
		func(m corev1.VolumeMount) bool { return m.MountPath != "/etc/ssl/certs" })
	wantEqual(t, "mounts", mounts, []corev1.VolumeMount{{Name: "extra-0", MountPath: "/etc/ssl/certs", ReadOnly: true}})
}

func TestALoopbackNodeKeepsToItsOwnAddress(t *testing.T) {
	target := cluster(t)
	target.Controllers[0].Addresses = addresses("127.0.0.5")
	for _, pod := range []string{bundle.APIServer, bundle.ControllerManager, bundle.Scheduler} {
		wantFlag(t, command(t, target, pod), "bind-address", "127.0.0.5")
	}
	wantFlag(t, command(t, target, bundle.APIServer), "endpoint-reconciler-type", "none")
	wantFlag(t, command(t, target, bundle.Etcd), "listen-metrics-urls", "http://127.0.0.5:2381")
}

func TestTheApiserverAdvertisesInTheFamilyOfItsService(t *testing.T) {
	target := cluster(t, "network: {podCIDR: 'fd00:20::/56', serviceCIDR: 'fd00:3::/112'}")
	target.Controllers[0].Addresses = addresses("192.0.2.11", "2001:db8::11")
	wantFlag(t, command(t, target, bundle.APIServer), "advertise-address", "2001:db8::11")
}
