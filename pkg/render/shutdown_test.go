package render_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	kubeletv1 "k8s.io/kubelet/config/v1beta1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestTheKubeletShutsDownGracefullyAsTheUserSays(t *testing.T) {
	const byPriority = "shutdownGracePeriodByPodPriority: [{priority: 0, shutdownGracePeriodSeconds: 45}]"
	for _, test := range []struct{ cluster, pool, total, critical, logind string }{
		{"", "", "25s", "10s", ""},
		{"config: {shutdownGracePeriod: 0s}", "", "0s", "0s", ""},
		{"config: {shutdownGracePeriod: null}", "", "25s", "10s", ""},
		{"config: {shutdownGracePeriod: 8s}", "", "8s", "0s", ""},
		{"config: {shutdownGracePeriod: 30s}", "", "30s", "10s", ""},
		{"config: {shutdownGracePeriod: 2m}", "", "2m0s", "10s", "120"},
		{"config: {shutdownGracePeriod: 2m, shutdownGracePeriodCriticalPods: 0s}", "", "2m0s", "0s", "120"},
		{"config: {shutdownGracePeriodCriticalPods: 40s}", "", "55s", "40s", "55"},
		{"config: {shutdownGracePeriod: 2m}", "config: {shutdownGracePeriod: 0s}", "0s", "0s", ""},
		{"", "config: {" + byPriority + "}", "0s", "0s", "45"},
		{"config: {featureGates: {GracefulNodeShutdown: false}}", "", "0s", "0s", ""},
		{"config: {featureGates: {AllBeta: false}}", "", "0s", "0s", ""},
		{"config: {featureGates: {AllBeta: false, GracefulNodeShutdown: true}}", "", "25s", "10s", ""},
		{"", "extraArgs: [--feature-gates=GracefulNodeShutdown=false]", "0s", "0s", ""},
	} {
		t.Run(test.cluster+"/"+test.pool, func(t *testing.T) {
			spec := hostSpec(t, cluster(t, "kubelet: {"+test.cluster+"}", "nodePools: [{name: p, kubelet: {"+test.pool+"}}]"), worker("p"))
			got := decode[kubeletv1.KubeletConfiguration](t, spec.GetKubelet().GetConfig())
			wantEqual(t, "the total", got.ShutdownGracePeriod.Duration.String(), test.total)
			wantEqual(t, "for critical pods", got.ShutdownGracePeriodCriticalPods.Duration.String(), test.critical)
			var delay string
			if i := slices.IndexFunc(spec.GetFiles(), func(f *pb.File) bool { return strings.Contains(f.GetPath(), "logind") }); i >= 0 {
				_, delay, _ = strings.Cut(strings.TrimSpace(string(spec.GetFiles()[i].GetContent())), "[Login]\nInhibitDelayMaxSec=")
			}
			wantEqual(t, "logind's delay", delay, test.logind)
		})
	}
}

func TestOnlyEtcdWaitsForTheAPIServer(t *testing.T) {
	for name, pod := range everyPod(t) {
		hooks := pod.Containers[0].Lifecycle
		waits := hooks != nil && hooks.PreStop != nil && hooks.PreStop.HTTPGet != nil && hooks.PreStop.HTTPGet.Path == "/apiserver-stopped"
		wantEqual(t, name, waits, name == bundle.Etcd)
	}
}

func TestTheControlPlaneSeesWhereTrustedCAsAreLinkedFrom(t *testing.T) {
	pods := everyPod(t)
	for _, name := range []string{bundle.APIServer, bundle.ControllerManager, bundle.Scheduler} {
		for distribution, file := range map[string]string{
			"Flatcar": "/usr/share/ca-certificates/ca-certificates.crt",
			"Debian":  "/usr/share/ca-certificates/mozilla/ISRG_Root_X1.crt",
			"Fedora":  "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
			"Arch":    "/etc/ca-certificates/extracted/tls-ca-bundle.pem",
		} {
			if !slices.ContainsFunc(pods[name].Containers[0].VolumeMounts, func(m corev1.VolumeMount) bool {
				return m.ReadOnly && strings.HasPrefix(file, m.MountPath+"/")
			}) {
				t.Errorf("on %s, %s does not see %s", distribution, name, file)
			}
		}
		for _, volume := range pods[name].Volumes {
			if path := volume.HostPath.Path; strings.HasPrefix(path, "/usr/") && path != "/usr/share" {
				t.Errorf("%s mounts %s, which a host with a read-only /usr may lack", name, path)
			}
		}
	}
}

func TestAUsersVolumeIsNotPutInsideAReadOnlyOne(t *testing.T) {
	target := cluster(t, "apiServer: {extraVolumes: [{hostPath: /opt/ours, mountPath: /usr/share/ours, readOnly: true}]}")
	for _, pod := range hostSpec(t, target, controller(1)).GetStaticPods() {
		mounts := decode[corev1.Pod](t, pod.GetManifest()).Spec.Containers[0].VolumeMounts
		has := slices.ContainsFunc(mounts, func(m corev1.VolumeMount) bool { return m.MountPath == "/usr/share" })
		wantEqual(t, pod.GetName(), has, pod.GetName() == bundle.ControllerManager || pod.GetName() == bundle.Scheduler)
	}
}
