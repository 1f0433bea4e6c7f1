package describe

import (
	"fmt"
	"strings"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// shownAlike cuts a list of objects of which a dry run says the same. -o json has all of them.
const shownAlike = 3

func describeDryRun(run *pb.DryRun) (lines []string) {
	if run == nil {
		return nil
	}
	if run.GetSkipped() != "" {
		return []string{"not made, so the objects are unchecked: " + run.GetSkipped()}
	}
	total := int(run.GetAccepted()) + len(run.GetUnsure()) + len(run.GetRefused())
	lines = []string{fmt.Sprintf("the apiserver accepts %d of %d", run.GetAccepted(), total)}
	var reasons []string
	alike := map[string][]string{}
	for _, finding := range run.GetUnsure() {
		if alike[finding.GetReason()] == nil {
			reasons = append(reasons, finding.GetReason())
		}
		alike[finding.GetReason()] = append(alike[finding.GetReason()], finding.GetObject())
	}
	for _, reason := range reasons {
		lines = append(lines, fmt.Sprintf("unsure of %s: %s", strings.Join(Cut(alike[reason], shownAlike), ", "), reason))
	}
	for _, finding := range run.GetRefused() {
		lines = append(lines, fmt.Sprintf("refused %s (%s): %s", finding.GetObject(), finding.GetAddon(), finding.GetReason()))
	}
	return lines
}

func describeUpgradeCheck(check *pb.UpgradeCheck) (lines []string) {
	if check == nil {
		return nil
	}
	if len(check.GetBlockers())+len(check.GetIgnored()) == 0 {
		lines = append(lines, "found nothing that is certain to fail")
	}
	for _, group := range []struct {
		label    string
		showsID  bool
		findings []*pb.UpgradeFinding
	}{
		{"fails", true, check.GetBlockers()}, {"ignored", true, check.GetIgnored()},
		{"warning", false, check.GetWarnings()}, {"not checked", false, check.GetUnchecked()},
	} {
		for _, finding := range group.findings {
			line := group.label + ": " + Finding(finding)
			if group.showsID {
				line += " [" + finding.GetId() + "]"
			}
			if lines = append(lines, line); finding.GetFix() != "" {
				lines = append(lines, "    fix: "+finding.GetFix())
			}
		}
	}
	return lines
}

// Finding is what an upgrade check found, and where.
func Finding(finding *pb.UpgradeFinding) string {
	if len(finding.GetNodes()) == 0 {
		return finding.GetMessage()
	}
	return strings.Join(Cut(finding.GetNodes(), shownNodes), ", ") + ": " + finding.GetMessage()
}
