//go:build long

package kube

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	enabled  = "enable: true"
	disabled = "enable: false"
)

func settled(addons []*pb.Addon) func(*pb.ApplierStatus) bool {
	return func(s *pb.ApplierStatus) bool {
		return len(s.GetAddons()) == len(addons) &&
			!slices.ContainsFunc(addons, func(addon *pb.Addon) bool { return !addonIn(s, addon.GetName()).GetAvailable() })
	}
}

func (a *applier) settle(addons []*pb.Addon) {
	a.c.Helper()
	a.set(addons...)
	a.await("all available", settled(addons))
}

// wantOurs checks that each workload has the spec that it would have in a cluster of Eyewall's making, and its pods too.
func (a *adopted) wantOurs(addons []*pb.Addon) {
	a.Helper()
	for _, addon := range addons {
		for _, body := range addon.GetObjects() {
			client, object := a.locate(string(body))
			if object.GetAPIVersion() != "apps/v1" {
				continue
			}
			object.SetName("fresh")
			fresh, err := client.Create(a.Context(), object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			a.ok(err)
			got, want := must(yaml.Marshal(a.get(string(body)).Object["spec"])), must(yaml.Marshal(fresh.Object["spec"]))
			if string(got) != string(want) {
				a.Errorf("%s has the spec\n%s\nwant\n%s", addon.GetName(), got, want)
			}
		}
	}
	if ours := a.count(func(pod corev1.Pod) bool { return podReady(pod) && readsOurs(pod) }); ours != 5 {
		a.Errorf("%d ready pods read Eyewall's settings, want 5", ours)
	}
}

func readsOurs(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.ConfigMap != nil && strings.HasPrefix(v.ConfigMap.Name, "eyewall-")
	})
}

func (a *adopted) wantTheirs(when string, before map[string]string) {
	a.Helper()
	a.wantSnapshot(when, before)
	if theirs := a.count(func(pod corev1.Pod) bool { return podReady(pod) && !readsOurs(pod) }); theirs != 5 {
		a.Errorf("%s, %d of the other tool's pods are ready, want 5", when, theirs)
	}
}

func TestComponentsAreTakenOverAndGivenBack(t *testing.T) {
	for _, tool := range []string{"kubeadm", "typhoon"} {
		t.Run(tool, func(t *testing.T) {
			c := newAdopted(t, tool)
			c.guard()
			before, service, a := c.snapshot(), c.get(c.service), c.newApplier()
			off, on := c.addons(disabled, disabled), c.addons(enabled, enabled)
			a.settle(off)
			c.wantTheirs("with the components off", before)

			if refused, _ := c.dryRun(on); refused != "" {
				t.Fatalf("the dry run refuses %s", refused)
			}
			c.wantSnapshot("after the dry run", before)

			a.set(c.addons(enabled, enabled, `images: {overrides: {kube-proxy: "`+brokenImage+`"}}`)...)
			a.awaitAddon("coredns", pending, "waits for the rollout of kube-proxy: DaemonSet kube-system/kube-proxy: 1 of 3 updated")
			a.settle(off)
			c.wantTheirs("after a kube-proxy that failed", before)

			a.set(c.addons(enabled, disabled, `images: {overrides: {coredns: "`+brokenImage+`"}}`)...)
			a.awaitAddon("coredns", applied, "still to be replaced")
			a.settle(off)
			c.wantTheirs("after a CoreDNS that failed", before)

			a.settle(on)
			c.wantOurs(on)
			now, after := c.get(c.service), c.snapshot()
			if now.GetUID() != service.GetUID() || now.GetAnnotations()["prometheus.io/scrape"] != "true" {
				t.Errorf("the Service is not the one that it was: %v", now)
			}
			for _, name := range []string{"ConfigMap coredns", "ConfigMap kube-proxy"} {
				if after[name] != before[name] {
					t.Errorf("the other tool's %s became\n%s", name, after[name])
				}
			}
			a.repairs("Deployment kube-system/coredns", "was edited",
				func() { c.patch(dnsDeployment, `{spec: {strategy: {rollingUpdate: {maxUnavailable: 0}}}}`) },
				func() bool {
					return c.field(dnsDeployment, "spec", "strategy", "rollingUpdate", "maxUnavailable") == "1"
				})

			a.settle(off)
			c.wantTheirs("once disabled", before)
		})
	}
}

func TestATakeoverAndItsUndoingResumeAfterEveryWrite(t *testing.T) {
	c := newAdopted(t, "kubeadm")
	c.patch(proxyDaemonSet, `{spec: {updateStrategy: {type: OnDelete, rollingUpdate: null}}}`)
	// An object from before Kubernetes recorded the owners of fields.
	c.patch(dnsDeployment, `{metadata: {managedFields: [{}]}, spec: {strategy: {type: Recreate, rollingUpdate: null}}}`)
	c.guard()
	before, a := c.snapshot(), c.newApplier()
	off, on := c.addons(disabled, disabled), c.addons(enabled, enabled)
	// relay gives the work to one applier after another, each cut off at its second write to any object, until enough holds.
	relay := func(addons []*pb.Addon, enough func() bool) (appliers int) {
		t.Helper()
		for deadline := time.Now().Add(startTimeout); ; {
			var cut chan struct{}
			a, appliers = a.takeOver(), appliers+1
			a.endpoint.Url, cut = c.oneWriteEach()
			a.set(addons...)
			for running := true; running; {
				select {
				case <-cut:
					running = false
				case <-time.After(50 * time.Millisecond):
				}
				if enough() {
					return appliers
				}
				if time.Now().After(deadline) {
					t.Fatalf("%d appliers came no further than %v", appliers, a.Status())
				}
			}
		}
	}
	finish := func(addons []*pb.Addon) {
		t.Helper()
		if appliers := relay(addons, func() bool { return settled(addons)(a.Status()) }); appliers < 2 {
			t.Errorf("%d applier did it all, so none was cut off", appliers)
		}
	}

	// The change is given up when Eyewall owns the DaemonSet's fields, and has yet to change any.
	relay(on, func() bool {
		return slices.ContainsFunc(c.get(proxyDaemonSet).GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool {
			return e.Manager == "eyewall"
		})
	})
	relay(off, func() bool { return settled(off)(a.Status()) && len(c.snapshot()) == len(before) })
	c.eventually("the other tool's pods", func() bool { return c.count(podReady) == 5 })
	c.wantTheirs("after an abort", before)

	finish(on)
	c.wantOurs(on)
	finish(off)
	c.wantTheirs("once disabled", before)
}

func TestATakeoverShowsWhatItReplacesAndRefusesWhatCutsTraffic(t *testing.T) {
	c := newAdopted(t, "kubeadm")
	c.guard()
	const proxyConfig = `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: kube-system, name: kube-proxy}}`
	edit := func(manifest, key, old, edited string) {
		client, _ := c.locate(manifest)
		live := c.get(manifest)
		c.ok(unstructured.SetNestedField(live.Object, strings.Replace(c.field(manifest, "data", key), old, edited, 1), "data", key))
		must(client.Update(c.Context(), live, metav1.UpdateOptions{}))
	}
	edit(oldCorefile, "Corefile", "loop", "loop\n    rewrite name hush.example.com db.default.svc.cluster.local")
	edit(proxyConfig, "config.conf", "maxPerCore: null", "maxPerCore: 0")
	_, replaced := c.dryRun(c.addons(enabled+", replicas: 3", enabled))
	t.Log("\n" + replaced)
	for _, want := range []string{
		"coredns: the Corefile's directive rewrite goes", "the replicas go from 2 to 3", "the memory limit of 170Mi goes",
		"kube-proxy: it stops tolerating every taint",
		"kube-proxy: conntrack.maxPerCore goes from 0 to the default", `metricsBindAddress goes from "127.0.0.1:10249" to "0.0.0.0:10249"`,
	} {
		if !strings.Contains(replaced, want) || strings.Contains(replaced, "hush") {
			t.Errorf("the plan lacks %q, or quotes the Corefile", want)
		}
	}
	_, replaced = c.dryRun(c.addons(enabled+", extraConfig: rewrite name hush.example.com db.default.svc.cluster.local",
		enabled+", config: {conntrack: {maxPerCore: 0}, metricsBindAddress: '127.0.0.1:10249'}"))
	if strings.Contains(replaced, "Corefile") || strings.Count(replaced, "kube-proxy:") != 1 {
		t.Errorf("with the settings carried, the plan has\n%s", replaced)
	}

	a, off := c.newApplier(), c.addons(disabled, disabled)
	refuses := func(addons []*pb.Addon, addon, want string) {
		t.Helper()
		before := c.snapshot()
		if refused, _ := c.dryRun(addons); !strings.Contains(refused, want) {
			t.Errorf("the dry run refuses %q, want %q", refused, want)
		}
		a.set(addons...)
		a.awaitAddon(addon, failed, want)
		if touched := c.count(readsOurs); touched > 0 {
			t.Errorf("%d pods were replaced", touched)
		}
		a.settle(off)
		c.wantTheirs("after "+want, before)
	}
	refuses(c.addons(disabled, enabled+", mode: nftables"), "kube-proxy", "set components.kubeProxy.mode to iptables")
	c.patch(node(c.nodes[2]), `{spec: {taints: [{key: gpu, effect: NoSchedule}]}}`)
	refuses(c.addons(disabled, enabled), "kube-proxy", "add gpu to daemonSetTolerations")
	if refused, _ := c.dryRun(c.addons(disabled, enabled, "daemonSetTolerations: [gpu]")); refused != "" {
		t.Errorf("with the toleration, the dry run refuses %s", refused)
	}
	c.tool = "typhoon"
	if refused, _ := c.dryRun(c.addons(enabled, disabled)); !strings.Contains(refused, "its selector, which cannot change") {
		t.Errorf("with another selector, the dry run refuses %q", refused)
	}
	c.tool = "kubeadm"
	c.patch(c.service, `{spec: {selector: {k8s-app: other}}}`)
	refuses(c.addons(enabled, disabled), "coredns", `it selects the pods "k8s-app=other"`)
}

func TestAComponentIsGivenBackPastADeadNode(t *testing.T) {
	c := newAdopted(t, "kubeadm")
	before, a := c.snapshot(), c.newApplier()
	a.settle(c.addons(disabled, enabled))
	c.powerOff(c.nodes[0])
	a.settle(c.addons(disabled, disabled))
	c.wantSnapshot("once disabled", before)
	if theirs := c.count(func(pod corev1.Pod) bool { return podReady(pod) && pod.Spec.HostNetwork && !readsOurs(pod) }); theirs != 2 {
		t.Errorf("%d live Nodes have kubeadm's kube-proxy, want 2", theirs)
	}
}

func TestTheDNSServiceOfADualStackClusterGainsAFamilyAndGivesItBack(t *testing.T) {
	c := adoptedIn(t, "kubeadm", "10.20.0.0/14,fd00:20::/56", "10.3.0.0/16,fd00:3::/112")
	c.guard()
	before, a, on := c.snapshot(), c.newApplier(), c.addons(enabled, disabled)
	if refused, _ := c.dryRun(on); refused != "" {
		t.Fatalf("the dry run refuses %s", refused)
	}
	a.settle(on)
	c.wantField("[10.3.0.10 fd00:3::a]", c.service, "spec", "clusterIPs")
	a.settle(c.addons(disabled, disabled))
	c.wantTheirs("once disabled", before)
}
