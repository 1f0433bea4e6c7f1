package takeover

import (
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/keys"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// outcome is what a plan's file, once loaded, renders as on c1.
type outcome struct {
	target *render.Target
	spec   *pb.Spec
}

func outcomeOf(p *Plan) outcome {
	ring := func(key render.Key) render.Keyring { return render.Keyring{Signer: key, Accepted: []render.Key{key}} }
	addresses := []netip.Addr{netip.MustParseAddr("10.99.0.11")}
	c1 := render.Node{Name: "c1", Pool: config.ControllerPool, Addresses: addresses, Etcd: &render.EtcdMember{}}
	target := &render.Target{Configs: render.Uniform(p.Cluster), Controllers: []render.Node{c1}, Keys: render.Keys{
		Encryption: ring(p.Keys[keys.Encryption]), BootstrapToken: ring(render.Key{Secret: []byte("a.b")}),
	}}
	return outcome{target, testca.Must(render.Host(target, c1))}
}

func (o outcome) pod(program string) *corev1.Pod {
	pod, all := &corev1.Pod{}, o.spec.GetStaticPods()
	i := slices.IndexFunc(all, func(static *pb.StaticPod) bool { return static.GetName() == program })
	testca.Must(0, yaml.Unmarshal(all[i].GetManifest(), pod))
	return pod
}

// file returns what the program finds at a path.
func (o outcome) file(program, p string) string {
	pod := o.pod(program)
	host := mountsOf(pod, mainContainer(pod, program)).onHost(p)
	if i := slices.IndexFunc(o.spec.GetFiles(), func(f *pb.File) bool { return f.GetPath() == host }); i >= 0 {
		return string(o.spec.GetFiles()[i].GetContent())
	}
	return ""
}

func (o outcome) apiServerFlag(name string) string {
	return flagsOf(mainContainer(o.pod(bundle.APIServer), bundle.APIServer)).value(name)
}

// names reports whether a line about the subject has the word, whole.
func names(p *Plan, subject, word string) bool {
	whole := regexp.MustCompile(`(^|[ (])` + regexp.QuoteMeta(word) + `($|[ ,:;=)])`)
	return slices.ContainsFunc(slices.Concat(p.Kept, p.Changes, p.Wiring, p.Differences), func(line string) bool {
		return strings.HasPrefix(line, subject) && whole.MatchString(line)
	})
}

// oddFlags are those that people add or remove. A flag with no "=" is removed.
var oddFlags = map[string]string{
	bundle.APIServer: "--anonymous-auth=false --profiling=false --allow-privileged --authorization-mode --enable-admission-plugins " +
		"--enable-admission-plugins=PodNodeSelector --bind-address=10.99.0.11 --kubelet-preferred-address-types=Hostname --v=4 " +
		"--kubelet-preferred-address-types --enable-bootstrap-token-auth=false --requestheader-allowed-names= --api-audiences=a,b " +
		"--requestheader-client-ca-file --encryption-provider-config --encryption-provider-config-automatic-reload=true " +
		"--service-account-issuer=https://id.test --shutdown-delay-duration=70s --etcd-prefix=/registry --audit-log-path=- " +
		"--service-account-jwks-uri=https://id.test/keys --kubelet-certificate-authority=/etc/kubernetes/pki/ca.crt",
	bundle.ControllerManager: "--bind-address=0.0.0.0 --bind-address --bind-address=::1 --controllers --leader-elect --cluster-name=Prod_1 " +
		"--cluster-signing-duration=48h0m0s --node-cidr-mask-size=26 --use-service-account-credentials --allocate-node-cidrs " +
		"--cloud-provider=external --kube-api-qps=50 --terminated-pod-gc-threshold=10 --profiling=false",
	bundle.Scheduler: "--bind-address=0.0.0.0 --leader-elect=false --secure-port=10259 --profiling=false",
	bundle.Etcd: "--listen-metrics-urls=http://0.0.0.0:2381 --listen-metrics-urls=https://10.99.0.11:2390 --listen-metrics-urls " +
		"--watch-progress-notify-interval --watch-progress-notify-interval=1s --quota-backend-bytes=8589934592 --client-cert-auth=false " +
		"--peer-cert-allowed-cn=peer --initial-cluster-token=x",
}

var (
	oddSettings = []string{
		`{"maxPods":250}`, `{"serializeImagePulls":false}`, `{"oomScoreAdj":-999}`, `{"readOnlyPort":10255}`, `{"healthzPort":0}`,
		`{"shutdownGracePeriod":"45s","shutdownGracePeriodCriticalPods":"0s"}`, `{"clusterDNS":["169.254.20.10"]}`, `{"registryPullQPS":0}`,
		`{"shutdownGracePeriod":"30s","shutdownGracePeriodCriticalPods":"10s"}`, `{"featureGates":{"GracefulNodeShutdown":false}}`,
		`{"shutdownGracePeriodByPodPriority":[{"priority":0,"shutdownGracePeriodSeconds":60}]}`, `{"evictionHard":{"memory.available":"1Gi"}}`,
		`{"authentication":{"anonymous":{"enabled":true}}}`, `{"authentication":{"webhook":{"cacheTTL":"1m0s"}}}`, `{"providerID":"x://y"}`,
		`{"logging":{"verbosity":3}}`, `{"logging":{"format":"json"}}`, `{"serverTLSBootstrap":true}`, `{"kubeReserved":{"cpu":"1"}}`,
		`{"resolvConf":""}`, `{"enforceNodeAllocatable":["none"]}`, `{"volumePluginDir":"/var/lib/kubelet/volumeplugins"}`,
	}
	oddKubeletFlags = []string{"--runtime-cgroups=/runtime", "--image-credential-provider-bin-dir=/opt/bin", "--config-dir=/etc/kubelet.d"}
)

func TestNoSettingIsDroppedOrAddedInSilence(t *testing.T) {
	base := newSite(t)
	rapid.Check(t, func(rt *rapid.T) {
		s := base.clone()
		pick := func(list []string) []string { return rapid.SliceOfN(rapid.SampledFrom(list), 0, 4).Draw(rt, "picked") }
		for _, program := range programs() {
			for _, arg := range pick(strings.Fields(oddFlags[program])) {
				s.set(program, arg)
			}
		}
		for _, h := range s.Hosts {
			for _, overlay := range pick(oddSettings) {
				h.configure(overlay)
			}
			h.KubeletArgs = slices.Concat(h.KubeletArgs, pick(oddKubeletFlags))
		}
		text := rapid.String().Filter(func(text string) bool { return !strings.ContainsRune(text, 0) }).Draw(rt, "text")
		s.edit(bundle.Scheduler, func(_ *corev1.Pod, c *corev1.Container) { c.Env = []corev1.EnvVar{{Name: "TEXT", Value: text}} })
		p := s.plan()
		if len(p.Obstacles) > 0 {
			rt.Fatalf("%s\n%s", p.File, p.Report())
		}
		o := outcomeOf(p)
		if got := p.Cluster.Scheduler.ExtraEnv["TEXT"]; got != text {
			rt.Errorf("the variable became %q", got)
		}
		for _, problem := range slices.Concat(silentFlags(s, p, o), silentKubeletSettings(s, p, o)) {
			rt.Errorf("%s\n%s\n%s", problem, p.File, p.Report())
		}
	})
}

func silentFlags(s *site, p *Plan, o outcome) (problems []string) {
	for _, program := range programs() {
		before, after := s.flags(program), flagsOf(mainContainer(o.pod(program), program))
		for _, name := range slices.Concat(before, after).names() {
			was, now := before.values(name), after.values(name)
			copied := len(s.named(program, name)) > 0 && string(s.named(program, name)) == o.file(program, after.value(name))
			if !slices.Equal(was, now) && !copied && !names(p, program, "--"+name) {
				problems = append(problems, fmt.Sprintf("%s: --%s goes from %q to %q", program, name, was, now))
			}
		}
	}
	return problems
}

func silentKubeletSettings(s *site, p *Plan, o outcome) (problems []string) {
	for _, h := range s.Hosts {
		ours := testca.Must(render.Pool(o.target, p.Record.GetHosts()[h.name()].GetPool())).GetKubelet()
		before, after := fieldsOf(h.KubeletConfig), fieldsOf([]byte(kubeletDefaults))
		maps.Copy(after, defaultsOfMinor(34))
		after.add("", ours.GetConfig())
		was, now := parseFlags(h.KubeletArgs), parseFlags(ours.GetArgs())
		for _, name := range (kubelet{before, was}).differences(kubelet{after, now}) {
			// Taints are the pool's, and count only when a Node is created.
			if !among("apiVersion kind registerWithTaints --register-with-taints", name) && !names(p, "kubelet", name) {
				problems = append(problems, fmt.Sprintf("the kubelet of %s: %s goes from %s to %s", h.name(), name, before[name], after[name]))
			}
		}
	}
	return problems
}

func TestFilesAreCopiedWithThoseThatTheyName(t *testing.T) {
	const api, token = bundle.APIServer, "s3cr3t-token"
	s := newSite(t)
	s.mount(api, "/srv/admission", "/etc/admission", false)
	s.write("/srv/admission/config.yaml", "plugins:\n- {name: ImagePolicyWebhook, path: images/config.yaml} # trailing \n")
	s.write("/srv/admission/images/config.yaml", `{"imagePolicy": {"kubeConfigFile":"/etc/admission/hook.conf"}}`)
	s.write("/srv/admission/hook.conf", "clusters:\n- cluster:\n    certificate-authority: ca.crt\nusers: [{user: {token: "+token+"}}]\n")
	s.write("/srv/admission/ca.crt", "the hook's CA")
	s.write("/etc/kubernetes/pki/sni.pem", "pair")
	s.set(api, "--admission-control-config-file=/etc/admission/config.yaml",
		"--tls-sni-cert-key=/etc/kubernetes/pki/sni.pem,/etc/kubernetes/pki/sni.pem:api.test")
	s.mount(bundle.Scheduler, "/etc/kubernetes/profiles.yaml", "/etc/kubernetes/profiles.yaml", true)
	s.write("/etc/kubernetes/profiles.yaml", "clientConnection: {kubeconfig: /etc/kubernetes/scheduler.conf}\n")
	s.write("/etc/kubernetes/scheduler.conf", "client-key-data: "+token)
	s.set(bundle.Scheduler, "--config=/etc/kubernetes/profiles.yaml")
	p := s.adoptable()
	o := outcomeOf(p)

	// Each file must lead to the next, as the apiserver follows them.
	content := o.file(api, o.apiServerFlag("admission-control-config-file"))
	for range 3 {
		refs := referencesIn([]byte(content), extraDir)
		if len(refs) != 1 {
			t.Fatalf("%q names %v", content, refs)
		}
		content = o.file(api, refs[0].path)
	}
	if content != "the hook's CA" {
		t.Errorf("the files lead to %q", content)
	}
	if got := o.apiServerFlag("tls-sni-cert-key"); got != extraDir+"sni.pem,"+extraDir+"sni.pem:api.test" {
		t.Errorf("--tls-sni-cert-key=%s", got)
	}
	if files := p.Cluster.Scheduler.ExtraFiles; len(files) != 1 || len(p.Cluster.APIServer.ExtraVolumes) != 1 {
		t.Errorf("the scheduler's credentials were copied, or a volume is left:\n%s", p.File)
	}
	wantLine(t, p.Changes, "holds credentials", api)
	if strings.Contains(p.Report(), token) || mentions(p.Cluster.WarningsOfAdopted(), "extraFiles") {
		t.Errorf("%s\n%q", p.Report(), p.Cluster.WarningsOfAdopted())
	}
}

func TestALogMovesOnlyIfItsFolderCannotBeHandedOver(t *testing.T) {
	for _, c := range []struct{ volume, log, want string }{
		{"/var/log/apiserver", "/var/log/apiserver/a.log", "/var/log/apiserver/a.log"},
		{"/var/log", "/var/log/a.log", logDir + "/a.log"},
		{"/var/log/audit", "/var/log/audit/a.log", logDir + "/a.log"},
		{"/var/log/a.log", "/var/log/a.log", logDir + "/a.log"},
		{"/etc/kubernetes/logs", "/etc/kubernetes/logs/a.log", logDir + "/a.log"},
		{"/srv", "/tmp/a.log", logDir + "/a.log"},
	} {
		s := newSite(t)
		s.mount(bundle.APIServer, c.volume, c.volume, false)
		s.set(bundle.APIServer, "--audit-log-path="+c.log)
		p := s.adoptable()
		o := outcomeOf(p)
		pod := o.pod(bundle.APIServer)
		got := o.apiServerFlag("audit-log-path")
		if m := mountsOf(pod, &pod.Spec.Containers[0]).find(got); got != c.want || m == nil || m.ReadOnly {
			t.Errorf("%s in %s became %s in %+v", c.log, c.volume, got, m)
		}
		if moved := mentions(p.Changes, "--audit-log-path moves", c.want); moved != (c.log != c.want) {
			t.Errorf("%s:\n%s", c.log, p.Report())
		}
	}
}

func TestTheRestOfAPodIsCarriedInAPatch(t *testing.T) {
	const api = bundle.APIServer
	s := newSite(t)
	s.mkdir("/opt/plugins")
	s.mount(api, "/opt/plugins", "/plugins", false)
	s.edit(api, func(pod *corev1.Pod, c *corev1.Container) {
		shared := corev1.VolumeMount{Name: "data", MountPath: "/shared"}
		c.VolumeMounts, c.LivenessProbe.FailureThreshold, c.ImagePullPolicy = append(c.VolumeMounts, shared), 30, corev1.PullNever
		c.Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("4Gi")}
		address := &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.podIP"}}
		c.Env = []corev1.EnvVar{{Name: "GOGC", Value: "50"}, {Name: "IP", ValueFrom: address}}
		setArgs(c, "--advertise-address=$(IP)")
		pod.Labels["team"], pod.Spec.TerminationGracePeriodSeconds = "infra", new(int64(99))
		pod.Spec.HostAliases = []corev1.HostAlias{{IP: "192.0.2.1", Hostnames: []string{"id.test"}}}
		empty := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
		shipper := corev1.Container{Name: "shipper", Image: "shipper:1", VolumeMounts: []corev1.VolumeMount{shared}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "data", VolumeSource: empty})
		pod.Spec.Containers = append(pod.Spec.Containers, shipper)
	})
	p := s.adoptable()
	pod := outcomeOf(p).pod(api)
	if len(pod.Spec.Containers) != 2 {
		t.Fatalf("%s", p.File)
	}
	main, shipper := pod.Spec.Containers[0], pod.Spec.Containers[1]
	all := mountsOf(pod, &main)
	for what, carried := range map[string]bool{
		"the label":       pod.Labels["team"] == "infra",
		"hostAliases":     len(pod.Spec.HostAliases) == 1,
		"the probe":       main.LivenessProbe.FailureThreshold == 30 && main.LivenessProbe.TimeoutSeconds == 15,
		"the pull policy": main.ImagePullPolicy == corev1.PullNever,
		"the resources":   main.Resources.Requests.Memory().String() == "4Gi" && main.Resources.Requests.Cpu().String() == "250m",
		"the variable":    slices.Equal(main.Env, []corev1.EnvVar{{Name: "GOGC", Value: "50"}}),
		"the volume":      all.onHost("/plugins") == "/opt/plugins" && all.find("/plugins").ReadOnly,
		"the emptyDir":    all.find("/shared") != nil && all.find("/shared").Name == shipper.VolumeMounts[0].Name,
		"the user":        *shipper.SecurityContext.RunAsUser == 0 && !*shipper.SecurityContext.RunAsNonRoot,
	} {
		if !carried {
			t.Errorf("%s is not carried:\n%s", what, p.File)
		}
	}
	for _, words := range []string{"terminationGracePeriodSeconds goes", "IP goes", "/plugins is read-only", "shipper runs as root"} {
		wantLine(t, p.Changes, api, words)
	}
}

func TestAnAnonymousSectionTakesThePlaceOfTheFlag(t *testing.T) {
	s := newSite(t)
	s.write(bundle.PKIDir+"/authn.yaml", "anonymous: {enabled: true, conditions: [{path: /livez}]}\n")
	s.set(bundle.APIServer, "--authentication-config="+bundle.PKIDir+"/authn.yaml")
	if o := outcomeOf(s.adoptable()); o.apiServerFlag("anonymous-auth") != "" {
		t.Error("the apiserver would not start, with both")
	}
}

func TestFlagsAreReadInEverySpelling(t *testing.T) {
	got := parseFlags(strings.Fields("--a=1 --b_c 2 --d -v=3 --e - --f -1 -v 4 --g= --h")).strings()
	if want := strings.Fields("--a=1 --b-c=2 --d=true --v=3 --e=- --f=-1 --v=4 --g= --h=true"); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func FuzzFlagsAreReadBackAsWritten(f *testing.F) {
	f.Add("--a=1\x00-v\x002\x00--\x00--b")
	f.Fuzz(func(t *testing.T, line string) {
		parsed := parseFlags(strings.Split(line, "\x00"))
		if again := parseFlags(parsed.strings()); !slices.Equal(again, parsed) {
			t.Errorf("%v became %v", parsed, again)
		}
	})
}

func TestEtcd35KeepsItsVersionAndItsExperimentalFlags(t *testing.T) {
	s := newSite(t)
	s.setVersion("v1.33.4")
	s.setEtcd("3.5.21-0", "3.5.21")
	s.set(bundle.Etcd, "--feature-gates", "--watch-progress-notify-interval", "--experimental-initial-corrupt-check=true",
		"--experimental-watch-progress-notify-interval=5s")
	p := s.adoptable()
	want := []string{"--snapshot-count=10000", "--experimental-initial-corrupt-check=true"}
	if !slices.Equal(p.Cluster.Etcd.ExtraArgs, want) || p.Cluster.EtcdRelease().String() != "3.5.21" {
		t.Errorf("%s", p.File)
	}
	if problems := silentFlags(s, p, outcomeOf(p)); len(problems) > 0 {
		t.Errorf("%q", problems)
	}
}
