package plan_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/internal/release"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	"github.com/eyewall-k8s/eyewall/pkg/plan"
)

// diffs returns every line of a plan's diffs.
func (c cluster) diffs(contents bool, assignments ...string) string {
	p := testca.Must(c.propose(plan.Set, assignments...))
	p.Explain(contents)
	var lines []string
	for _, field := range p.Plan.GetFields() {
		lines = append(lines, field.GetDiff()...)
	}
	for _, object := range p.Plan.GetObjects() {
		lines = append(lines, object.GetDiff()...)
	}
	if strings.Contains(p.Plan.String(), "hush") {
		return "a secret shows in " + p.Plan.String()
	}
	// Where our own Corefile is kept, and how it is indented, is no concern of the plan's.
	joined := strings.Join(strings.Fields(strings.Join(lines, " | ")), " ")
	return regexp.MustCompile(`\S+[cC]orefile, line \d+`).ReplaceAllString(joined, "Corefile, line N")
}

func TestAPlanShowsWhatChangesInsideAndAViewersOnlyWhatItCanRead(t *testing.T) {
	const (
		policy   = `apiServer.extraFiles.audit.yaml.content={apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: %s}]}`
		pod      = `staticPods.web.manifest={apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: web, image: '%s'}]}}`
		flags    = `apiServer.extraArgs=[--v=2, --a-token=%s]`
		env      = `apiServer.extraEnv.A={apiVersion: v1, kind: %s}`
		patch    = `etcd.patches=[{spec: {containers: [{name: side, image: 'side:%s', env: [{name: A, value: %s}]}]}}]`
		corefile = "components.coredns.extraConfig=tsig {\nsecret key. %s\n}"
	)
	c := newCluster().accept(plan.Set, addon, fmt.Sprintf(policy, "Metadata"), fmt.Sprintf(pod, "web:1"), fmt.Sprintf(flags, "right"),
		fmt.Sprintf(env, "A"), fmt.Sprintf(patch, "1", "hush1"), fmt.Sprintf(corefile, "hush1"),
		"images.overrides.coredns=r.example.com/coredns:1").past("")
	for _, test := range []struct{ assignment, operator, viewer string }{
		{fmt.Sprintf(policy, "None"), "rules[0].level: Metadata -> None", ""},
		{fmt.Sprintf(pod, "web:2"), "spec.containers[web].image: web:1 -> web:2", ""},
		{strings.Replace(addon, "name: a,", "name: a, labels: {b: c},", 1), "metadata.labels: (none) -> {b: c}", ""},
		{"images.overrides.coredns=r.example.com/coredns:2",
			"spec.template.spec.containers[coredns].image: r.example.com/coredns:1 -> r.example.com/coredns:2", ""},
		{fmt.Sprintf(flags, "right, --profiling=false"), "+ --profiling=false", "+ --profiling=false"},
		// To a viewer, a right guess looks like a wrong one.
		{fmt.Sprintf(flags, "wrong, --profiling=false"),
			"- --a-token=(hidden) | + --a-token=(hidden) | + --profiling=false", "+ --profiling=false"},
		{fmt.Sprintf(env, "B"), "", ""},
		{fmt.Sprintf(patch, "2", "hush2"), "[0].spec.containers[side].env[A].value: (hidden) -> (hidden, changed) | " +
			"[0].spec.containers[side].image: side:1 -> side:2", ""},
		{fmt.Sprintf(corefile, "hush2"), "line 2: | - secret (hidden) | + secret (hidden) | " +
			"Corefile, line N: | - secret (hidden) | + secret (hidden)", ""},
		{"staticPods=[]", "", ""},
	} {
		if got := c.diffs(true, test.assignment); got != test.operator {
			t.Errorf("%s:\n got %s\nwant %s", test.assignment, got, test.operator)
		}
		if got := c.diffs(false, test.assignment); got != test.viewer {
			t.Errorf("%s, for a viewer:\n got %s\nwant %s", test.assignment, got, test.viewer)
		}
	}
}

func TestADryRunKnowsWhenTheChangeAltersTheAPI(t *testing.T) {
	c := newCluster()
	for assignment, want := range map[string]bool{
		addon: true, "apiServer.extraArgs=[--v=2]": true, "kubernetesVersion=v1.34.4": true, nextMinor: false,
		"apiServer.extraArgs=[--runtime-config=api/all=true]": false, "apiServer.extraArgs=[--feature-gates=A=true]": false,
	} {
		if _, _, same := testca.Must(c.propose(plan.Set, assignment)).Addons(); same != want {
			t.Errorf("%s: the API is the same: %t", assignment, same)
		}
	}
}

func TestAnUpgradeShowsWhatChangesInTheControlPlanesPods(t *testing.T) {
	p := testca.Must(firstRelease().upgrade(release.Own()))
	p.Explain(true)
	got := strings.Join(p.Plan.GetFields()[1].GetDiff(), "\n")
	if !strings.Contains(got, "kube-apiserver:\n  ") || strings.Contains(got, "hash") || strings.Contains(got, "--secure-port") {
		t.Errorf("got\n%s", got)
	}
	t.Log(got)
}
