package kube

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eyewall-k8s/eyewall/pkg/kube"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	electionPolicy = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy,
  metadata: {name: eyewall.controller-manager-trial}}`
	electionBinding = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding,
  metadata: {name: eyewall.controller-manager-trial}}`
)

func leaseIn(namespace, name string) string {
	return fmt.Sprintf(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {namespace: %s, name: %s}}`, namespace, name)
}

var managerLease = leaseIn("kube-system", "kube-controller-manager")

// renews writes a Lease as a candidate would, and reports whether the election let it.
func (c *cluster) renews(manifest, holder string, at time.Time) bool {
	c.Helper()
	client, object := c.locate(manifest)
	patch := fmt.Appendf(nil, `{"spec": {"holderIdentity": %q, "renewTime": %q}}`, holder, at.UTC().Format(metav1.RFC3339Micro))
	_, err := client.Patch(c.Context(), object.GetName(), types.MergePatchType, patch, metav1.PatchOptions{})
	if err != nil && !strings.Contains(err.Error(), "trying a changed controller manager") {
		c.Fatal(err)
	}
	return err == nil
}

// standFor begins an election for the host c1 while holder has the Lease, and returns once it is in force.
func (c *cluster) standFor(holder string, seconds int) *kube.Election {
	c.Helper()
	c.create(strings.TrimSuffix(managerLease, "}") + fmt.Sprintf(", spec: {leaseDurationSeconds: %d}}", seconds))
	c.Cleanup(func() { c.delete(managerLease) })
	c.eventually("no earlier election in force", func() bool { return c.renews(managerLease, "c2_a", time.Now()) })
	c.renews(managerLease, holder, time.Now())

	root, endpoint := c.TempDir(), &pb.Endpoint{Url: c.server.url(), CaFile: "/ca.crt", CertificateFile: "/admin.pem"}
	writeFile(filepath.Join(root, endpoint.GetCaFile()), c.server.ca.pem)
	writeFile(filepath.Join(root, endpoint.GetCertificateFile()), c.server.ca.issue("nodelet", "system:masters"))
	election := must(kube.NewElection(root, endpoint, "c1"))
	c.Cleanup(func() { election.Close(c.Context()) })
	c.wantWon(false, election)
	c.wantExists(true, electionPolicy, electionBinding)
	return election
}

func (c *cluster) wantWon(want bool, election *kube.Election) {
	c.Helper()
	// A call has a short deadline of its own, which a crowded machine can miss.
	c.eventually("an answer", func() bool {
		won, err := election.Won(c.Context())
		if err == nil && won != want {
			c.Fatalf("won = %t, want %t", won, want)
		}
		return err == nil
	})
}

func (c *cluster) awaitShutOut(want bool) {
	c.Helper()
	c.eventually(fmt.Sprint("others shut out: ", want), func() bool { return c.renews(managerLease, "c2_a", time.Now()) != want })
}

func TestAnElectionShutsOtherHostsOutUntilItIsWon(t *testing.T) {
	c := newCluster(t)
	began := time.Now()
	election := c.standFor("c2_a", 15)
	c.awaitShutOut(true)
	scheduler, namesake := leaseIn("kube-system", "$NS"), leaseIn("$NS", "kube-controller-manager")
	c.create(scheduler, namesake)

	for _, write := range []struct {
		what, lease, holder string
		at                  time.Time
		want                bool
	}{
		{"a host whose name begins as ours does", managerLease, "c10_a", began, false},
		{"another Lease", scheduler, "c2_a", began, true},
		{"another namespace", namesake, "c2_a", began, true},
		{"a renewal just before the window ends", managerLease, "c2_a", began.Add(kube.ElectionWindow - 2*time.Second), false},
		{"a renewal after it, though nobody removed the policy", managerLease, "c2_a", time.Now().Add(kube.ElectionWindow + time.Second), true},
		{"a release", managerLease, "", began, true},
	} {
		if got := c.renews(write.lease, write.holder, write.at); got != write.want {
			t.Errorf("%s: admitted = %t", write.what, got)
		}
	}
	c.wantWon(false, election)

	if !c.renews(managerLease, "c1_new", time.Now()) {
		t.Fatal("our own candidate was refused")
	}
	c.wantWon(true, election)
	c.wantExists(false, electionPolicy, electionBinding)
	c.awaitShutOut(false)
}

func TestAnElectionOutlastsALongLease(t *testing.T) {
	c := newCluster(t)
	began := time.Now()
	election := c.standFor("c2_a", 90)
	c.awaitShutOut(true)
	if window := election.Window(); window != 270*time.Second {
		t.Errorf("the window is %s", window)
	}
	if c.renews(managerLease, "c2_a", began.Add(4*time.Minute)) {
		t.Error("the old leader could go on before its Lease had run out")
	}
	if !c.renews(managerLease, "c2_a", time.Now().Add(5*time.Minute)) {
		t.Error("the policy does not lapse")
	}
}

func TestALeaseLeftByOurOldProcessIsNoWinAndCloseEndsTheElection(t *testing.T) {
	c := newCluster(t)
	election := c.standFor("c1_old", 15)
	c.wantWon(false, election)
	c.awaitShutOut(true)

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	election.Close(ended)
	c.wantExists(false, electionPolicy, electionBinding)
	c.awaitShutOut(false)
}
