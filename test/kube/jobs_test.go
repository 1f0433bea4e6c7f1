package kube

import (
	"fmt"
	"strings"
	"testing"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// batchJob takes more fields for the metadata and for the spec, each with a comma after it.
func batchJob(name, image, metadata, spec string) string {
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {%s namespace: $NS, name: %s},
  spec: {%s template: {spec: {restartPolicy: Never, containers: [{name: main, image: %q}]}}}}`, metadata, name, spec, image)
}

// awaitRun waits until a Job exists under another UID than the given one, and returns its own.
func (c *cluster) awaitRun(job, former string) (uid string) {
	c.Helper()
	c.eventually("a new run of the Job", func() bool {
		uid = c.field(job, "metadata", "uid")
		return uid != "" && uid != former
	})
	return uid
}

// These three play the Job controller.

func (c *cluster) startJob(job string) {
	c.Helper()
	c.patch(job, `{status: {startTime: "2026-01-01T00:00:00Z"}}`, "status")
}

func (c *cluster) completeJob(job string) {
	c.Helper()
	c.patch(job, `{status: {startTime: "2026-01-01T00:00:00Z", completionTime: "2026-01-01T00:00:01Z", succeeded: 1,
  conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]}}`, "status")
}

func (c *cluster) failJob(job string) {
	c.Helper()
	c.patch(job, `{status: {startTime: "2026-01-01T00:00:00Z", failed: 1, conditions: [{type: FailureTarget, status: "True"},
  {type: Failed, status: "True", reason: BackoffLimitExceeded, message: gave up}]}}`, "status")
}

// removeJob deletes it with no finalizer, which only a garbage collector would take off.
func (c *cluster) removeJob(job string) {
	c.Helper()
	_, object := c.locate(job)
	c.kubectl(job, "delete", "job", object.GetName())
}

func (c *cluster) expireJob(job string) {
	c.Helper()
	c.eventually("the Job has its time to live", func() bool { return c.field(job, "spec", "ttlSecondsAfterFinished") == "0" })
	c.removeJob(job)
}

// successor is the applier of another controller, which knows only what the cluster holds.
func (a *applier) successor() *applier {
	a.stop()
	next := a.c.newApplier()
	next.version = a.version
	return next
}

func TestAJobRunsOnceForEachVersion(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	const fleeting = "ttlSecondsAfterFinished: 0,"
	first, second := batchJob("setup", "app:1", "", fleeting), batchJob("setup", "app:2", "", fleeting)
	gone := func() bool { return c.get(first) == nil }

	a.apply(c.addon("a", first, configMap("a", "1")))
	c.completeJob(first)
	c.expireJob(first)
	c.stays("the Job is not run again", gone)

	a = a.successor()
	a.apply(c.addon("a", first, configMap("a", "2")))
	a.awaitAvailable("a")
	c.wantExists(false, first)

	a.apply(c.addon("a", second))
	uid := c.awaitRun(second, "")
	a.repairs("Job $NS/setup", "was deleted before it ended", func() { c.removeJob(second) }, func() bool { return !gone() })
	c.awaitRun(second, uid)
	c.completeJob(second)
	c.expireJob(second)

	// A Job that left its addon is new when it returns.
	a.apply(c.addon("a", configMap("a", "1")))
	a.apply(c.addon("a", second))
	c.wantExists(true, second)
}

func TestAChangedJobIsReplaced(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	version := func(n int) string { return batchJob("setup", fmt.Sprint("app:", n), "", "") }
	job := version(1)

	// This is how an earlier release left its Jobs.
	c.kubectl(batchJob("setup", "app:1", "labels: {eyewall.io/addon: a},", ""), "apply", "--server-side", "--field-manager=eyewall", "-f", "-")
	c.kubectl(batchJob("other", "app:1", "labels: {eyewall.io/addon: a},", ""), "apply", "--server-side", "--field-manager=eyewall", "-f", "-")
	other := batchJob("other", "app:2", "", "")
	c.completeJob(job)
	c.completeJob(other)
	uid, otherUID := c.field(job, "metadata", "uid"), c.field(other, "metadata", "uid")
	a.apply(c.addon("a", job, other))
	c.wantField(uid, job, "metadata", "uid")
	c.awaitRun(other, otherUID)

	a.set(c.addon("a", version(2)))
	uid = c.awaitRun(job, uid)

	// The pods of a Job that still runs must be gone before the next one's start.
	c.startJob(job)
	a.set(c.addon("a", version(3)))
	a.awaitAddon("a", pending, "Job $NS/setup: waits for its last run to be deleted")
	c.wantField("[foregroundDeletion]", job, "metadata", "finalizers")
	c.patch(job, `{metadata: {finalizers: null}}`)
	c.awaitRun(job, uid)
	a.awaitAddon("a", applied, "")
}

func TestADryRunKnowsThatAJobIsReplaced(t *testing.T) {
	c := clusterOn(t, shared)
	c.create(batchJob("setup", "app:1", "", ""))
	if got := c.dryRun(nil, batchJob("setup", "app:2", "", "")); got != "accepted 1" {
		t.Errorf("a new image: %s", got)
	}
	if got := c.dryRun(nil, batchJob("setup", "app:2", "", "backoffLimit: -1,")); !strings.Contains(got, "certain: ") {
		t.Errorf("a bad value: %s", got)
	}
}

func TestSomebodyElsesJobIsNotDeleted(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	theirs := batchJob("setup", "theirs:1", "", "")
	c.create(theirs)
	uid := c.field(theirs, "metadata", "uid")
	a.set(c.addon("a", batchJob("setup", "app:1", "", "")))
	a.awaitAddon("a", failed, "an immutable field has changed")
	c.wantField(uid, theirs, "metadata", "uid")
}

func TestAFailedJobStaysUntilItIsDeleted(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	job := batchJob("setup", "app:1", "", "ttlSecondsAfterFinished: 0,")
	addon := c.addon("a", job)
	a.set(&pb.Addon{Name: "a", Objects: addon.GetObjects(), JudgeEveryKind: true})
	a.awaitAddon("a", applied, "Job $NS/setup: has not started")
	c.startJob(job)
	a.awaitAvailable("a")

	uid := c.field(job, "metadata", "uid")
	c.failJob(job)
	a.awaitAddon("a", failed, "Job $NS/setup: failed (BackoffLimitExceeded: gave up)")
	c.wantField("", job, "spec", "ttlSecondsAfterFinished")
	c.removeJob(job)
	c.awaitRun(job, uid)
	c.completeJob(job)
	a.awaitAvailable("a")
}
