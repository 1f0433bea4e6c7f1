package integration

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

// objects returns the UID of every object of the kinds that components have, but for the applier's own records.
func (k *kube) objects(t *testing.T) map[string]types.UID {
	t.Helper()
	uids := map[string]types.UID{}
	for _, kind := range []string{
		"configmaps", "secrets", "services", "serviceaccounts", "deployments.apps", "daemonsets.apps",
		"clusterroles.rbac.authorization.k8s.io", "clusterrolebindings.rbac.authorization.k8s.io",
	} {
		resource := schema.ParseGroupResource(kind).WithVersion("v1")
		list, err := k.dynamic.Resource(resource).List(t.Context(), metav1.ListOptions{})
		check(t, err)
		for _, object := range list.Items {
			if object.GetAnnotations()["eyewall.io/serial"] == "" && !strings.HasPrefix(object.GetName(), "eyewall-") {
				uids[resource.Resource+"/"+object.GetName()] = object.GetUID()
			}
		}
	}
	return uids
}

// expectLost compares the objects with those of before. One that was deleted and made again is lost too.
func (k *kube) expectLost(t *testing.T, before map[string]types.UID, want ...string) {
	t.Helper()
	lost, now := maps.Clone(before), k.objects(t)
	maps.DeleteFunc(lost, func(name string, uid types.UID) bool { return now[name] == uid })
	if got := slices.Sorted(maps.Keys(lost)); !slices.Equal(got, want) {
		t.Errorf("lost %v, want %v", got, want)
	}
}

func componentState(t *testing.T, c *loopback.Cluster, name string) string {
	t.Helper()
	for _, component := range decode[[]struct{ Name, State string }](t, c.Ctl("component", "list", "-o", "json")) {
		if component.Name == name {
			return component.State
		}
	}
	return ""
}

func TestComponents(t *testing.T) {
	t.Parallel()
	// With no controller manager, nothing but Eyewall and the test changes an object.
	k := startKubernetes(t, loopback.New(t), loopback.ClusterFile(""), bundle.Etcd, bundle.APIServer)
	configMaps := k.admin.CoreV1().ConfigMaps(system)
	getCorefile := func(t *testing.T) *corev1.ConfigMap {
		t.Helper()
		corefile, err := configMaps.Get(t.Context(), "coredns", metav1.GetOptions{})
		check(t, err)
		return corefile
	}

	t.Run("disabling removes exactly what Eyewall installed", func(t *testing.T) {
		lookalike := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "coredns-custom", Labels: getCorefile(t).Labels}}
		_, err := configMaps.Create(t.Context(), lookalike, metav1.CreateOptions{})
		check(t, err)
		before := k.objects(t)
		k.Ctl("component", "disable", "coredns", "--yes").OK(t).Says(t, "pods will lose DNS", "delete Deployment kube-system/coredns")
		k.expectLost(t, before, "clusterrolebindings/eyewall:coredns", "clusterroles/eyewall:coredns",
			"configmaps/coredns", "deployments/coredns", "serviceaccounts/coredns", "services/coredns")
		if state := componentState(t, k.Cluster, "coredns"); state != "disabled" {
			t.Errorf("coredns is %s", state)
		}

		k.Ctl("component", "enable", "coredns").OK(t)
		now := k.objects(t)
		for name := range before {
			if now[name] == "" {
				t.Errorf("%s did not come back", name)
			}
		}
	})

	t.Run("a kept component is left alone until it is taken back", func(t *testing.T) {
		before, ours := k.objects(t), getCorefile(t).Data["Corefile"]
		k.Ctl("component", "disable", "coredns", "--keep", "--yes").OK(t).Says(t, "never touches it again")
		if state := componentState(t, k.Cluster, "coredns"); state != "kept" {
			t.Errorf("coredns is %s", state)
		}
		patch := []byte(`{"data": {"Corefile": "theirs", "extra": "theirs"}}`)
		_, err := configMaps.Patch(t.Context(), "coredns", types.MergePatchType, patch, metav1.PatchOptions{})
		check(t, err)

		// A new applier and a whole rollout give Eyewall every chance to interfere.
		k.controller.Nodelet.Stop(t)
		k.controller.StartNodelet(t)
		set(k.Cluster, "daemonSetTolerations=[gpu]").OK(t)
		k.expectLost(t, before)
		if got := getCorefile(t).Data["Corefile"]; got != "theirs" {
			t.Errorf("the kept Corefile became %q", got)
		}

		k.Ctl("component", "enable", "coredns").Fails(t, "update Deployment kube-system/coredns", "--yes")
		k.Ctl("component", "enable", "coredns", "--yes").OK(t).Says(t, "takes coredns back")
		k.expectLost(t, before)
		if got := getCorefile(t).Data; got["Corefile"] != ours || got["extra"] != "theirs" {
			t.Errorf("want our Corefile beside their key, got %v", got)
		}
	})

	t.Run("drift is repaired and shown", func(t *testing.T) {
		check(t, configMaps.Delete(t.Context(), "kube-proxy", metav1.DeleteOptions{}))
		k.AwaitStatus(t, "the repair is shown", func(s *pb.Status) bool {
			return strings.Contains(fmt.Sprint(s.GetRepairs()), "kube-system/kube-proxy")
		})
		_, err := configMaps.Get(t.Context(), "kube-proxy", metav1.GetOptions{})
		check(t, err)
	})

	t.Run("an applier with an empty cache and a late stream deletes nothing", func(t *testing.T) {
		h, before := k.controller, k.objects(t)
		sameManifests := unchanged(t, h.Path(manifestDir))
		h.ControlPlane.Stop(t)
		h.Nodelet.Stop(t)
		check(t, os.Truncate(h.Path(nodeletCache), 0))
		h.StartNodelet(t).AwaitLog(t, "no stream to the leader")
		k.expectLost(t, before)
		h.StartControlPlane(t)
		k.Ctl("wait", "--for", "converged").OK(t)
		k.expectLost(t, before)
		sameManifests()
	})

	t.Run("aggregation is off until it is enabled", func(t *testing.T) { aggregationIsOffUntilEnabled(t, k) })
	t.Run("an upgrade saves etcd first, and a disabled kube-proxy stays gone", func(t *testing.T) {
		upgradeSavesEtcdFirstAndRevivesNothing(t, k)
	})
}
