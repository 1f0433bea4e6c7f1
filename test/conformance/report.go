package conformance

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A report is the part of ginkgo's JSON report that decides a run.
type report struct {
	SuiteSucceeded             bool
	SpecialSuiteFailureReasons []string
	SuiteConfig                struct{ DryRun bool }
	SpecReports                []spec
}

// A spec is one test, or one of the suite's own steps such as its set-up.
type spec struct {
	ContainerHierarchyTexts []string
	LeafNodeType            string
	LeafNodeText            string
	State                   string
	NumAttempts             int
	Failure                 struct{ Message string }
}

func (s spec) name() string {
	return strings.Join(strings.Fields(strings.Join(s.ContainerHierarchyTexts, " ")+" "+s.LeafNodeText), " ")
}

func (s spec) isTest() bool { return s.LeafNodeType == "It" }

// filtered tells a spec that the run did not select from one that skipped itself, which gives a reason.
func (s spec) filtered() bool {
	return (s.State == "skipped" || s.State == "pending") && s.Failure.Message == ""
}

func parseReport(data []byte) (report, error) {
	var reports []report
	if err := json.Unmarshal(data, &reports); err != nil {
		return report{}, fmt.Errorf("read ginkgo's report: %w", err)
	}
	if len(reports) != 1 {
		return report{}, fmt.Errorf("ginkgo's report has %d suites, want 1", len(reports))
	}
	return reports[0], nil
}

// selected counts the tests that a run chose, by name.
func (r report) selected() (names map[string]int, total int) {
	names = map[string]int{}
	for _, s := range r.SpecReports {
		if s.isTest() && !s.filtered() {
			names[s.name()]++
			total++
		}
	}
	return names, total
}

// judge holds the stages of a run to the dry run that is its plan. There are no faults only if the plan has tests, each of them ran once
// and passed at its first attempt, no other test ran, and the suite's own steps passed.
func judge(plan report, stages []report) (passed int, faults []string) {
	missing, total := plan.selected()
	if total == 0 {
		faults = append(faults, "the dry run selected no spec")
	}
	for _, stage := range stages {
		if stage.SuiteConfig.DryRun {
			faults = append(faults, "a stage was a dry run")
			continue
		}
		before := len(faults)
		faults = append(faults, stage.SpecialSuiteFailureReasons...)
		for _, s := range stage.SpecReports {
			if s.filtered() {
				continue
			}
			if s.isTest() {
				missing[s.name()]--
			}
			switch {
			case s.State != "passed":
				reason, _, _ := strings.Cut(strings.TrimSpace(s.Failure.Message), "\n")
				faults = append(faults, fmt.Sprintf("%s: [%s] %s: %s", s.State, s.LeafNodeType, s.name(), reason))
			case !s.isTest():
			case s.NumAttempts != 1:
				faults = append(faults, fmt.Sprintf("took %d attempts: %s", s.NumAttempts, s.name()))
			case missing[s.name()] < 0:
				faults = append(faults, "ran more often than planned: "+s.name())
			default:
				passed++
			}
		}
		if !stage.SuiteSucceeded && len(faults) == before {
			faults = append(faults, "ginkgo failed a stage and gave no reason")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(missing)) {
		if missing[name] > 0 {
			faults = append(faults, "did not run: "+name)
		}
	}
	return passed, faults
}
