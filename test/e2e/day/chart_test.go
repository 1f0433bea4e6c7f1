//go:build lab

package day

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/lab"
)

const shopNamespace = "shop"

// shopJob deletes itself as soon as it has ended.
func shopJob(name, hook, args string) string {
	if hook != "" {
		hook = "annotations: {helm.sh/hook: '" + hook + "'},"
	}
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {%s name: %s}, spec: {ttlSecondsAfterFinished: 0, backoffLimit: 0,
  template: {spec: {restartPolicy: Never, containers: [{name: main, image: %q, args: %s}]}}}}`, hook, name, lab.ProbeImage, args)
}

func shopChart() map[string]string {
	return map[string]string{
		"Chart.yaml":             "{apiVersion: v2, name: shop, version: 1.0.0}",
		"values.yaml":            "{motto: one, migration: lookup}",
		"templates/migrate.yaml": shopJob("migrate", "pre-install,pre-upgrade", `["{{ .Values.migration }}", localhost]`),
		"templates/warm.yaml":    shopJob("warm", "post-install,post-upgrade,post-rollback", "[lookup, localhost]"),
		"templates/test.yaml":    shopJob("test", "test", "[lookup, localhost]"),
		"templates/seed.yaml":    shopJob("seed", "", "[lookup, localhost]"),
		"templates/secret.yaml":  `{apiVersion: v1, kind: Secret, metadata: {name: shop}, stringData: {password: "{{ randAlphaNum 20 }}"}}`,
		"templates/claim.yaml": `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: shop},
  spec: {storageClassName: "", volumeName: shop, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}`,
		"templates/volume.yaml": `{apiVersion: v1, kind: PersistentVolume, metadata: {name: shop},
  spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Mi}, hostPath: {path: /tmp/shop}}}`,
		"templates/web.yaml": fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web},
  spec: {selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: %q, args: [serve, ":80", "{{ .Values.motto }}"]}]}}}}`,
			lab.ProbeImage),
	}
}

// watchRuns returns a function that checks which Jobs have been created since it was last called, in order.
func watchRuns(t *testing.T, c *cluster.Cluster) func(*testing.T, ...string) {
	jobs := c.Kube.BatchV1().Jobs(shopNamespace)
	start, err := jobs.List(t.Context(), metav1.ListOptions{})
	cluster.Check(t, err)
	// The client ends each request after some seconds.
	watcher, err := watchtools.NewRetryWatcherWithContext(t.Context(), start.ResourceVersion,
		&cache.ListWatch{WatchFuncWithContext: jobs.Watch})
	cluster.Check(t, err)
	t.Cleanup(watcher.Stop)
	var mu sync.Mutex
	var runs []string
	go func() {
		for event := range watcher.ResultChan() {
			if job, ok := event.Object.(*batchv1.Job); ok && event.Type == watch.Added {
				mu.Lock()
				runs = append(runs, job.Name)
				mu.Unlock()
			}
		}
	}()
	return func(t *testing.T, want ...string) {
		t.Helper()
		cluster.Eventually(t, "every Job has deleted itself", func() error {
			left, err := jobs.List(t.Context(), metav1.ListOptions{})
			if err == nil && len(left.Items) > 0 {
				err = fmt.Errorf("%s is there", left.Items[0].Name)
			}
			return err
		})
		// A Job that counted as drift would be back by now.
		time.Sleep(6 * time.Second)
		mu.Lock()
		defer mu.Unlock()
		if !slices.Equal(runs, want) {
			t.Errorf("these Jobs ran: %v, want %v", runs, want)
		}
		runs = nil
	}
}

func TestAChartWithRealJobs(t *testing.T) {
	c := cluster.Start(t, cluster.Options{Name: "chart"}, 1, 1)
	c1 := c.Node(t, "c1")
	for name, text := range shopChart() {
		c1.WriteFile(t, "/root/shop/"+name, text)
	}
	with := func(values string) string {
		file, err := lab.Fit(c.File, "addons: [{name: shop, namespace: shop, dependsOn: [coredns], chart: {path: shop, values: "+values+"}}]")
		cluster.Check(t, err)
		return string(file)
	}
	get := func(t *testing.T, object, path string) string {
		return c.Kubectl(t, "get", "-n", shopNamespace, object, "-o", "jsonpath={"+path+"}")
	}
	const motto = ".spec.template.spec.containers[0].args[2]"
	expectRuns := watchRuns(t, c)
	var password string
	expectShop := func(t *testing.T, want string) {
		t.Helper()
		if got := get(t, "deployment/web", motto); got != want {
			t.Errorf("the motto is %q, want %q", got, want)
		}
		if password == "" || get(t, "secret/shop", ".data.password") != password {
			t.Error("the password has changed")
		}
	}

	c.Step(t, "an install", func(t *testing.T, c *cluster.Cluster) {
		c.Apply(t, with("{}"))
		password = get(t, "secret/shop", ".data.password")
		expectRuns(t, "migrate", "seed", "warm")
		expectShop(t, "one")
	})
	c.Step(t, "a new nodelet and the same file run nothing", func(t *testing.T, c *cluster.Cluster) {
		c1.Restart(t, cluster.Nodelet)
		c.Wait(t, 2)
		c.Ctl(t, "plan", "-f", "/root/next.yaml", "--detailed-exitcode")
		expectRuns(t)
	})
	c.Step(t, "an upgrade and a rollback", func(t *testing.T, c *cluster.Cluster) {
		c.Apply(t, with("{motto: two}"))
		expectRuns(t, "migrate", "warm")
		expectShop(t, "two")
		c.Change(t, "rollback")
		expectRuns(t, "warm")
		expectShop(t, "one")
	})
	c.Step(t, "a hook that fails stops an upgrade", func(t *testing.T, c *cluster.Cluster) {
		c1.WriteFile(t, "/root/next.yaml", with("{motto: three, migration: fail}"))
		output, err := c.TryCtl(t.Context(), "apply", "-f", "/root/next.yaml", "--yes", "--force-conflicts")
		cluster.Check(t, cluster.Contains(fmt.Sprint(output, err), "pre-upgrade hook Job shop/migrate: failed"))
		expectShop(t, "one")
		cluster.Check(t, cluster.Contains(c.Kubectl(t, "logs", "-n", shopNamespace, "job/migrate"), "usage"))
		c.Apply(t, with("{motto: three}"))
		expectRuns(t, "migrate", "migrate", "warm")
		expectShop(t, "three")
	})
	c.Step(t, "a removal keeps the data", func(t *testing.T, c *cluster.Cluster) {
		c.Apply(t, c.File)
		left := c.Kubectl(t, "get", "-n", shopNamespace, "deployments,secrets,jobs,persistentvolumeclaims,persistentvolumes", "-o", "name")
		if want := []string{"persistentvolumeclaim/shop", "persistentvolume/shop"}; !slices.Equal(strings.Fields(left), want) {
			t.Errorf("%q is left, want %q", left, want)
		}
	})
	c.Step(t, "a dead webhook is removed, also after an abort has brought it back", removeADeadWebhook)
}
