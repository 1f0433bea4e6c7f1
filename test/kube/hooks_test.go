package kube

import (
	"fmt"
	"testing"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func hookMetadata(events string, weight int, policy string) string {
	return fmt.Sprintf(`annotations: {helm.sh/hook: %q, helm.sh/hook-weight: "%d", helm.sh/hook-delete-policy: %q},`, events, weight, policy)
}

func (c *cluster) chartAddon(revision uint32, manifests ...string) *pb.Addon {
	addon := c.addon("chart", manifests...)
	addon.ChartRevision, addon.JudgeEveryKind = revision, true
	return addon
}

func TestHooksRunInOrderOnceForEachChange(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	var (
		// By name alone, this would come last.
		account = `{apiVersion: v1, kind: ServiceAccount, metadata: {` + hookMetadata("pre-install, pre-upgrade", -5, "hook-succeeded") +
			`namespace: $NS, name: z}}`
		migrate  = batchJob("migrate", "app:1", hookMetadata("pre-install,pre-upgrade", 2, ""), "")
		check    = batchJob("check", "app:1", hookMetadata("pre-install", 10, "hook-succeeded"), "")
		announce = batchJob("announce", "app:1", hookMetadata("post-install,post-upgrade", 0, ""), "ttlSecondsAfterFinished: 0,")
		undo     = batchJob("undo", "app:1", hookMetadata("pre-rollback", 0, ""), "")
		test     = batchJob("test", "app:1", hookMetadata("test", 0, ""), "")
		settings = configMap("settings", "1")
	)
	content := func(revision uint32) *pb.Addon {
		return c.chartAddon(revision, test, announce, check, configMap("settings", fmt.Sprint(revision)), migrate, undo, account)
	}

	a.set(content(1))
	a.awaitAddon("chart", pending, "pre-install hook Job $NS/migrate")
	migration := c.awaitRun(migrate, "")
	c.wantExists(true, account)
	c.wantExists(false, check, settings, announce)
	c.completeJob(migrate)
	checking := c.awaitRun(check, "")

	a = a.successor()
	a.set(content(1))
	a.awaitAddon("chart", pending, "pre-install hook Job $NS/check")
	c.wantField(checking, check, "metadata", "uid")
	c.wantExists(true, account)
	c.wantExists(false, settings)
	c.completeJob(check)
	a.awaitAddon("chart", applied, "post-install hook Job $NS/announce")
	c.wantExists(true, settings)
	c.wantExists(false, account, check)
	c.completeJob(announce)
	c.expireJob(announce)
	a.awaitAvailable("chart")

	a = a.successor()
	a.set(content(1))
	a.awaitAvailable("chart")
	c.wantField(migration, migrate, "metadata", "uid")
	c.wantExists(false, account, check, announce, undo, test)

	// An upgrade whose hook fails changes nothing else, and goes on once the Job has been deleted and has passed.
	a.set(content(2))
	migration = c.awaitRun(migrate, migration)
	c.failJob(migrate)
	a.awaitAddon("chart", failed, "pre-upgrade hook Job $NS/migrate: failed (BackoffLimitExceeded: gave up)")
	c.wantField("1", settings, "data", "key")
	c.removeJob(migrate)
	migration = c.awaitRun(migrate, migration)
	c.completeJob(migrate)
	c.awaitRun(announce, "")
	c.wantField("2", settings, "data", "key")
	c.completeJob(announce)
	c.expireJob(announce)
	a.awaitAvailable("chart")

	a.set(content(1))
	c.awaitRun(undo, "")
	c.wantField("2", settings, "data", "key")
	c.completeJob(undo)
	a.awaitAvailable("chart")
	c.wantField("1", settings, "data", "key")
	c.wantField(migration, migrate, "metadata", "uid")
	c.wantExists(false, account, check, announce, test)

	a.apply()
	c.wantExists(false, migrate, undo, settings)
}

func TestAHookIsAPlainObjectOutsideAChart(t *testing.T) {
	c := newCluster(t)
	hook := `{apiVersion: v1, kind: ConfigMap, metadata: {` + hookMetadata("pre-upgrade", 0, "hook-succeeded") + `namespace: $NS, name: a}}`
	c.newApplier().apply(c.addon("a", hook))
	c.wantExists(true, hook)
}

func TestAHookNeverDeletesDataOrAnObjectOfTheChart(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	metadata := `metadata: {` + hookMetadata("pre-install,pre-upgrade", 0, "hook-succeeded") + `namespace: $NS, name: a}`
	claim := `{apiVersion: v1, kind: PersistentVolumeClaim, ` + metadata +
		`, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`
	early, plain := `{apiVersion: v1, kind: ConfigMap, `+metadata+`}`, configMap("a", "1")
	a.apply(c.chartAddon(1, claim, early, plain))
	uid := c.field(plain, "metadata", "uid")
	a.apply(c.chartAddon(2, claim, early, plain, configMap("b", "1")))
	a.awaitAvailable("chart")
	c.wantExists(true, claim)
	c.wantField("", claim, "metadata", "deletionTimestamp")
	c.wantField(uid, plain, "metadata", "uid")
	c.wantField("1", plain, "data", "key")
}
