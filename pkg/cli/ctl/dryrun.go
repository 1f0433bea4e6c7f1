package ctl

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	skipDryRun = "skip-dry-run"
	// shownAlike cuts a list of objects of which a dry run says the same. -o json has all of them.
	shownAlike = 3
)

func addDryRunFlag(cmd *cobra.Command) {
	cmd.Flags().Bool(skipDryRun, false, "do not try new and changed objects on the apiserver first")
}

// skipsDryRun is false for a command that has no such flag.
func skipsDryRun(cmd *cobra.Command) bool {
	skip, _ := cmd.Flags().GetBool(skipDryRun)
	return skip
}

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
		lines = append(lines, fmt.Sprintf("unsure of %s: %s", strings.Join(cut(alike[reason], shownAlike), ", "), reason))
	}
	for _, finding := range run.GetRefused() {
		lines = append(lines, fmt.Sprintf("refused %s (%s): %s", finding.GetObject(), finding.GetAddon(), finding.GetReason()))
	}
	return lines
}

// refusedObjects returns an error for a plan that the server would not carry out.
func refusedObjects(p *pb.Plan) error {
	refused := p.GetDryRun().GetRefused()
	if len(refused) == 0 {
		return nil
	}
	message := fmt.Sprintf("Kubernetes refuses %s of the addon %s", refused[0].GetObject(), refused[0].GetAddon())
	if len(refused) > 1 {
		message += fmt.Sprintf(" and %d more", len(refused)-1)
	}
	return errors.New(message + ", so nothing was changed: " + refused[0].GetReason() + ". Correct that, or add --" + skipDryRun)
}
