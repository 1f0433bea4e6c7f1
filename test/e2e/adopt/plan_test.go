//go:build lab

package adopt

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	kubeletv1 "k8s.io/kubelet/config/v1beta1"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/layout"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/e2e/kubeadm"
	"github.com/eyewall-k8s/eyewall/test/tools"
)

const planToken = "a-token-from-a-file"

// TestAdoptEditedManifests has a cluster whose manifests were edited by hand, and faults that the plan must refuse.
func TestAdoptEditedManifests(t *testing.T) {
	if testing.Short() {
		t.Skip("make e2e-adopt runs it")
	}
	s := &scenario{Site: kubeadm.Start(t, cluster.Options{Name: "adopt-plan"}, 1, 1)}
	defer hold(t, s.Cluster)
	s.first = s.Node(t, "c1")
	for _, n := range s.Nodes() {
		n.InstallWithUnits(t)
	}
	s.editManifests(t)
	cluster.Eventually(t, "a plan with no obstacle", func() error {
		_, err := s.first.Try(t.Context(), "sh", "-c", "cd /root; controlplane-d adopt --plan >cluster.yaml 2>plan.txt || ! cat plan.txt >&2")
		return err
	})
	report := s.first.ReadFile(t, "/root/plan.txt")
	if t.Logf("%s\n%s", s.first.ReadFile(t, "/root/cluster.yaml"), report); strings.Contains(report, planToken) {
		t.Error("the plan shows a token")
	}
	s.expectRefusals(t)

	kubelets := s.kubeletSettings(t)
	s.first.Must(t, "controlplane-d", "adopt", "-f", "/root/cluster.yaml")
	s.first.Must(t, "systemctl", "enable", "--now", cluster.ControlPlaneUnit, cluster.NodeletUnit)
	var token string
	cluster.Eventually(t, "a token", func() (err error) {
		token, err = s.first.Try(t.Context(), "ctl", "join-token", "create", "--role", "worker")
		return err
	})
	s.Workers[0].Must(t, "nodelet", "join", "--adopt", "--server", s.first.IPv4.String()+":7443", "--token", strings.TrimSpace(token))
	s.Workers[0].Must(t, "systemctl", "enable", "--now", cluster.NodeletUnit)
	s.change(t, "adopt")
	s.Wait(t, len(s.Nodes()))

	if diff := cmp.Diff(kubelets, s.kubeletSettings(t)); diff != "" {
		t.Errorf("the kubelets have other settings (-was +is):\n%s", diff)
	}
	whoami := s.first.Must(t, "kubectl", "--kubeconfig", "/dev/null", "--server", "https://"+s.Endpoint, "--insecure-skip-tls-verify",
		"--token", planToken, "auth", "whoami")
	cluster.Check(t, cluster.Contains(whoami, "from-the-file"))
	s.Kubectl(t, "create", "secret", "generic", "after-the-move")
	cluster.Eventually(t, "the moved audit log, the helper and the scheduler's lease", func() error {
		output, err := s.TryKubectl(t.Context(), "-n", "kube-system", "get", "pod/kube-apiserver-c1", "lease/own-scheduler", "-o",
			"jsonpath={range .items[*]}{.status.containerStatuses[*].ready}{.spec.leaseTransitions};{end}")
		if err != nil {
			return err
		}
		return cluster.Contains(output+s.first.ReadFile(t, "/var/log/kubernetes/audit/api.log"), "true true;1;", "after-the-move")
	})
	again, err := s.first.Try(t.Context(), "controlplane-d", "adopt", "--plan")
	if err == nil || !strings.Contains(err.Error(), "Eyewall's already") || again != "" {
		t.Errorf("a plan of the adopted cluster: %v\n%s", err, again)
	}
}

func (s *scenario) editManifests(t *testing.T) {
	edit := func(program, dir string, change func(*corev1.Pod), args ...string) {
		var pod corev1.Pod
		cluster.Check(t, yaml.Unmarshal([]byte(s.first.ReadFile(t, bundle.ManifestPath(program))), &pod))
		c := &pod.Spec.Containers[0]
		c.Args, c.VolumeMounts = args, append(c.VolumeMounts, corev1.VolumeMount{Name: "own", MountPath: "/own"})
		source := corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: dir}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "own", VolumeSource: source})
		change(&pod)
		data, err := yaml.Marshal(pod)
		cluster.Check(t, err)
		s.first.WriteFile(t, bundle.ManifestPath(program), string(data))
	}
	s.first.WriteFile(t, "/srv/own/tokens.csv", planToken+",from-the-file,1\n")
	s.first.WriteFile(t, "/srv/own/admission.yaml", "apiVersion: apiserver.config.k8s.io/v1\nkind: AdmissionConfiguration\n"+
		"plugins: [{name: EventRateLimit, path: limits/events.yaml}]\n")
	s.first.WriteFile(t, "/srv/own/limits/events.yaml", "apiVersion: eventratelimit.admission.k8s.io/v1alpha1\nkind: Configuration\n"+
		"limits: [{type: Server, qps: 500, burst: 1000}]\n")
	s.first.WriteFile(t, "/srv/own/scheduler.yaml", "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"+
		"clientConnection: {kubeconfig: /etc/kubernetes/scheduler.conf}\nleaderElection: {resourceName: own-scheduler}\n")
	s.Kubectl(t, "create", "clusterrole", "leases", "--verb", "get,create,update", "--resource", "leases")
	s.Kubectl(t, "create", "clusterrolebinding", "leases", "--clusterrole", "leases", "--user", "system:kube-scheduler")

	var pause string
	for _, image := range kubeadm.Images(t, tools.KubernetesVersion()) {
		if strings.Contains(image, "/pause:") {
			pause = image
		}
	}
	edit(bundle.Scheduler, "/srv/own", func(*corev1.Pod) {}, "--config", "/own/scheduler.yaml")
	edit(bundle.APIServer, "/srv/own", func(pod *corev1.Pod) {
		c := &pod.Spec.Containers[0]
		c.Env = []corev1.EnvVar{{Name: "GOGC", Value: "80"}}
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: "logs", MountPath: "/logs"})
		source := corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/var/log"}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "logs", VolumeSource: source})
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "helper", Image: pause})
	}, "--token-auth-file=/own/tokens.csv", "--admission-control-config-file=/own/admission.yaml",
		"--enable-admission-plugins=EventRateLimit", "--audit-log-path=/logs/api.log")
}

func (s *scenario) expectRefusals(t *testing.T) {
	refused := func(line string, wants ...string) {
		t.Helper()
		output := s.first.Must(t, "sh", "-c", "cd /root; if "+line+" 2>&1 >/dev/null; then echo accepted; fi")
		// The report breaks its lines.
		if err := cluster.Contains(strings.Join(strings.Fields(output), " "), append(wants, "error:")...); err != nil {
			t.Errorf("%s: %v", line, err)
		}
	}
	s.first.Must(t, "sh", "-ec", "cd /etc/kubernetes/pki; mv ca.key /root/ca.key; mv etcd/ca.key /root/etcd.key")
	for _, line := range []string{"controlplane-d adopt --plan", "controlplane-d adopt -f cluster.yaml"} {
		refused(line, "/etc/kubernetes/pki/ca.key", "/etc/kubernetes/pki/etcd/ca.key")
	}
	s.first.Must(t, "sh", "-ec", "cd /etc/kubernetes/pki; mv /root/ca.key ca.key; mv /root/etcd.key etcd/ca.key")
	refused("sed 's|10.244.0.0/16|10.245.0.0/16|; s|name: batch|name: other|' cluster.yaml | controlplane-d adopt -f -",
		"network.podCIDR", "lacks the pool batch")
	refused("controlplane-d adopt -f cluster.yaml --name other", "a Node keeps its name")
	s.first.Must(t, "test", "!", "-e", layout.ControlPlaneDir)
}

// kubeletSettings returns those in force on each host, but for what the plan says will change.
func (s *scenario) kubeletSettings(t *testing.T) map[string]kubeletv1.KubeletConfiguration {
	all := map[string]kubeletv1.KubeletConfiguration{}
	for _, n := range s.Nodes() {
		var answer struct {
			KubeletConfig kubeletv1.KubeletConfiguration
		}
		cluster.Check(t, json.Unmarshal([]byte(s.Kubectl(t, "get", "--raw", "/api/v1/nodes/"+n.Name+"/proxy/configz")), &answer))
		c := answer.KubeletConfig
		c.TLSCertFile, c.TLSPrivateKeyFile, c.RegisterWithTaints = "", "", nil
		all[n.Name] = c
	}
	return all
}
