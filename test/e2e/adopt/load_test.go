//go:build lab

package adopt

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/e2e/kubeadm"
)

const (
	// loadWeb names the Deployment, which has probes, and its Service.
	loadWeb = "web"
	// loadSecret is read, and holds loadPassword. loadCounter is the ConfigMap that is written.
	loadSecret, loadPassword, loadCounter = "password", "in no file of etcd's", "counter"
)

// A poller is a pod that makes ten requests a second for the whole scenario, each on a new connection, and logs those that fail.
type poller struct {
	name, node string
	api        bool
}

func (s *scenario) pollers() []poller {
	pollers := []poller{{"api-from-w1", "w1", true}}
	for _, n := range s.Workers {
		pollers = append(pollers, poller{name: "service-from-" + n.Name, node: n.Name})
	}
	return pollers
}

// loadPod returns a pod for any worker.
func loadPod(name string) corev1.PodTemplateSpec {
	pod := cluster.WebPod(name, "")
	pod.Spec.NodeSelector = nil
	pod.Spec.Tolerations = []corev1.Toleration{{Key: kubeadm.OddKey, Operator: corev1.TolerationOpExists}}
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec}
}

func (s *scenario) startWorkload(t *testing.T) {
	core, apps := s.Kube.CoreV1(), s.Kube.AppsV1()
	_, err := core.Secrets(metav1.NamespaceDefault).Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: loadSecret}, StringData: map[string]string{"value": loadPassword},
	}, metav1.CreateOptions{})
	cluster.Check(t, err)
	_, err = core.ConfigMaps(metav1.NamespaceDefault).Create(t.Context(),
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: loadCounter}}, metav1.CreateOptions{})
	cluster.Check(t, err)

	pod := loadPod(loadWeb)
	// A kubelet that restarts calls its probed pods unready for a moment, so a Service needs pods on two hosts.
	pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
			{LabelSelector: &metav1.LabelSelector{MatchLabels: pod.Labels}, TopologyKey: corev1.LabelHostname},
		},
	}}
	if len(s.Workers) == 1 {
		pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	}
	probe := &corev1.Probe{PeriodSeconds: 1, TimeoutSeconds: 5, ProbeHandler: corev1.ProbeHandler{
		HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(cluster.WebPort)},
	}}
	container := &pod.Spec.Containers[0]
	container.ReadinessProbe, container.LivenessProbe = probe, probe
	container.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 5}}}
	_, err = apps.Deployments(metav1.NamespaceDefault).Create(t.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: loadWeb},
		Spec:       appsv1.DeploymentSpec{Replicas: new(int32(2)), Selector: &metav1.LabelSelector{MatchLabels: pod.Labels}, Template: pod},
	}, metav1.CreateOptions{})
	cluster.Check(t, err)
	s.Expose(t, loadWeb)
	s.ExpectReplicas(t, metav1.NamespaceDefault, loadWeb, 2)

	for _, p := range s.pollers() {
		pod := loadPod(p.name)
		pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: p.node}
		container := &pod.Spec.Containers[0]
		// Each call of the Service begins with a look-up of its name.
		if container.Name, container.Args = p.name, []string{"poll", "http://" + loadWeb}; p.api {
			container.Args = []string{"poll-api"}
		}
		// A DaemonSet, so that a drain leaves it.
		_, err = apps.DaemonSets(metav1.NamespaceDefault).Create(t.Context(), &appsv1.DaemonSet{
			ObjectMeta: metav1.ObjectMeta{Name: p.name},
			Spec:       appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: pod.Labels}, Template: pod},
		}, metav1.CreateOptions{})
		cluster.Check(t, err)
	}
	s.pollersCatchUp(t)
}

// loadWith gives the reader and the writer a kubeconfig.
func (s *scenario) loadWith(t *testing.T, kubeconfig string) {
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(kubeconfig))
	cluster.Check(t, err)
	config.Dial, config.QPS, config.Timeout = s.Lab.DialContext, -1, 2*cluster.MaxStall
	client, err := kubernetes.NewForConfig(config)
	cluster.Check(t, err)
	s.client.Store(client)
}

// loadLimits are what a step may do to the cluster's users. The zero value allows nothing.
type loadLimits struct {
	// restarts names the containers that may stop.
	restarts []string
	// lostHost may lose all of its containers.
	lostHost string
	// apiAway lets requests to the API fail. Those to the Service never may.
	apiAway bool
}

// A loadCount is of one client's requests.
type loadCount struct {
	succeeded int
	failures  []string
}

func (c *loadCount) add(err error) {
	if err == nil {
		c.succeeded++
	} else {
		c.failures = append(c.failures, time.Now().Format("15:04:05.000 ")+err.Error())
	}
}

// underLoad counts every request that is made during run, and holds run to its limits.
func (s *scenario) underLoad(t *testing.T, what string, limits loadLimits, run func()) {
	t.Helper()
	containers, earlier := s.Containers(t), map[poller]loadCount{}
	for _, p := range s.pollers() {
		earlier[p] = s.pollerCount(t, p)
	}
	var reads, writes loadCount
	var stall time.Duration
	began := time.Now()
	lastWrite := began
	stop := cluster.Meanwhile(t, func() {
		secret, err := s.client.Load().CoreV1().Secrets(metav1.NamespaceDefault).Get(t.Context(), loadSecret, metav1.GetOptions{})
		if reads.add(err); err == nil && string(secret.Data["value"]) != loadPassword {
			t.Errorf("the Secret holds %q", secret.Data)
		}
	}, func() {
		err := s.loadWrite(t)
		if stall = max(stall, time.Since(lastWrite)); err == nil {
			lastWrite = time.Now()
		}
		writes.add(err)
	})
	var took time.Duration
	func() {
		defer stop()
		run()
		took = time.Since(began)
		s.pollersCatchUp(t)
	}()

	var figures []string
	judge := func(name string, count loadCount, mayFail bool) {
		figures = append(figures, fmt.Sprintf("%s %d (%d failed)", name, count.succeeded, len(count.failures)))
		if count.succeeded == 0 || len(count.failures) > 0 && !mayFail {
			t.Errorf("%s: %d succeeded and %d failed:\n%s",
				name, count.succeeded, len(count.failures), strings.Join(count.failures[:min(len(count.failures), 12)], "\n"))
		}
	}
	judge("reads", reads, limits.apiAway)
	judge("writes", writes, limits.apiAway)
	for _, p := range s.pollers() {
		count := s.pollerCount(t, p)
		count.succeeded, count.failures = count.succeeded-earlier[p].succeeded, count.failures[len(earlier[p].failures):]
		judge(p.name, count, p.api && limits.apiAway)
	}
	t.Logf("%s took %.0f s: %s; the longest wait for a write was %.1f s", what, took.Seconds(), strings.Join(figures, ", "), stall.Seconds())
	if stall > cluster.MaxStall && !limits.apiAway {
		t.Errorf("writes stalled for more than %s", cluster.MaxStall)
	}
	running := s.Containers(t)
	for id, c := range containers {
		if _, runs := running[id]; !runs && !slices.Contains(limits.restarts, c.Name) && c.Host != limits.lostHost {
			t.Errorf("%s on %s was stopped or restarted", c.Name, c.Host)
		}
	}
}

// loadWrite sets one of two keys to the next number, and checks that the other still has the last that was acknowledged.
func (s *scenario) loadWrite(t *testing.T) error {
	patch := fmt.Appendf(nil, `{"data":{"%d":"%d"}}`, (s.written+1)%2, s.written+1)
	counter, err := s.client.Load().CoreV1().ConfigMaps(metav1.NamespaceDefault).
		Patch(t.Context(), loadCounter, types.MergePatchType, patch, metav1.PatchOptions{})
	if err != nil {
		return err
	}
	if last := counter.Data[strconv.Itoa(s.written%2)]; s.written > 0 && last != strconv.Itoa(s.written) {
		t.Errorf("the acknowledged write %d is lost: %v", s.written, counter.Data)
	}
	s.written++
	return nil
}

// pollerCount reads the pod's log on its host, which needs no API.
func (s *scenario) pollerCount(t *testing.T, p poller) (count loadCount) {
	paths, err := filepath.Glob(s.Node(t, p.node).Disk() + "/var/log/pods/default_" + p.name + "-*/*/*.log")
	cluster.Check(t, err)
	for _, path := range paths {
		log, err := os.ReadFile(path)
		cluster.Check(t, err)
		for line := range strings.Lines(string(log)) {
			if line, whole := strings.CutSuffix(line, "\n"); !whole {
				break
			} else if _, number, ok := strings.Cut(line, " stdout F ok "); ok {
				count.succeeded, err = strconv.Atoi(number)
				cluster.Check(t, err)
			} else {
				count.failures = append(count.failures, line)
			}
		}
	}
	return count
}

// pollersCatchUp returns once each poller has succeeded with requests from after the call.
func (s *scenario) pollersCatchUp(t *testing.T) {
	earlier := map[poller]int{}
	for _, p := range s.pollers() {
		earlier[p] = s.pollerCount(t, p).succeeded
	}
	for p, before := range earlier {
		cluster.Eventually(t, p.name+" to make more requests", func() error {
			// It logs every tenth.
			if count := s.pollerCount(t, p); count.succeeded < before+20 {
				return errors.New(strings.Join(count.failures[max(0, len(count.failures)-3):], "\n"))
			}
			return nil
		})
	}
}
