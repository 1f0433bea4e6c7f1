package conformance

import (
	"slices"
	"strings"
	"testing"
)

func result(name, state string, attempts int, message string) spec {
	s := spec{ContainerHierarchyTexts: []string{"[sig]"}, LeafNodeType: "It", LeafNodeText: name, State: state, NumAttempts: attempts}
	s.Failure.Message = message
	return s
}

func stage(specs ...spec) report { return report{SuiteSucceeded: true, SpecReports: specs} }

func TestJudge(t *testing.T) {
	a, b, other := result("a", "passed", 1, ""), result("b", "passed", 1, ""), result("other", "skipped", 0, "")
	plan := stage(a, b, other)
	plan.SuiteConfig.DryRun = true
	setUp := spec{LeafNodeType: "SynchronizedBeforeSuite", State: "passed"}
	badSetUp := spec{LeafNodeType: "SynchronizedBeforeSuite", State: "failed"}
	for name, test := range map[string]struct {
		stages []report
		passed int
		faults []string
	}{
		"two stages share the plan": {[]report{stage(setUp, a, result("b", "skipped", 0, "")), stage(setUp, b, other)}, 2, nil},
		"a spec fails":              {[]report{stage(a, result("b", "failed", 1, "why\nstack"))}, 1, []string{"failed: [It] [sig] b: why"}},
		"a spec skips itself":       {[]report{stage(a, result("b", "skipped", 1, "one node"))}, 1, []string{"skipped: [It] [sig] b: one node"}},
		"no stage selects a spec":   {[]report{stage(a, result("b", "skipped", 0, ""))}, 1, []string{"did not run: [sig] b"}},
		"a spec passes on a retry":  {[]report{stage(a, result("b", "passed", 2, ""))}, 1, []string{"took 2 attempts: [sig] b"}},
		"a repeat keeps the count":  {[]report{stage(a), stage(a)}, 1, []string{"ran more often than planned: [sig] a", "did not run: [sig] b"}},
		"the set-up fails":          {[]report{stage(badSetUp, a, b)}, 2, []string{"failed: [SynchronizedBeforeSuite] : "}},
		"a stage fails silently":    {[]report{{SpecReports: []spec{a, b}}}, 2, []string{"ginkgo failed a stage and gave no reason"}},
		"a stage times out":         {[]report{{SpecReports: []spec{a, b}, SpecialSuiteFailureReasons: []string{"late"}}}, 2, []string{"late"}},
		"a stage is a dry run":      {[]report{plan}, 0, []string{"a stage was a dry run", "did not run: [sig] a", "did not run: [sig] b"}},
	} {
		t.Run(name, func(t *testing.T) {
			if passed, faults := judge(plan, test.stages); passed != test.passed || !slices.Equal(faults, test.faults) {
				t.Errorf("got %d passed and the faults %q, want %d and %q", passed, faults, test.passed, test.faults)
			}
		})
	}
	if _, faults := judge(stage(other), []report{stage(other)}); len(faults) == 0 {
		t.Error("an empty plan passed")
	}
}

func TestUnreadableReports(t *testing.T) {
	for text, want := range map[string]string{"": "read ginkgo's report", `[{"SpecReports": [`: "read ginkgo's report", "[]": "has 0 suites"} {
		if _, err := parseReport([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", text, err, want)
		}
	}
}
