package ctl

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/internal/describe"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const ignoreFinding = "ignore-finding"

func addIgnoreFindingFlag(cmd *cobra.Command) {
	cmd.Flags().StringSlice(ignoreFinding, nil, "upgrade in spite of the finding with this `ID`, which the plan shows in brackets")
}

// ignoredFindings is empty for a command that has no such flag.
func ignoredFindings(cmd *cobra.Command) []string {
	ids, _ := cmd.Flags().GetStringSlice(ignoreFinding)
	return ids
}

// refusedPlan returns an error for a plan that the server would not carry out.
func refusedPlan(p *pb.Plan) error { return cmp.Or(refusedUpgrade(p), refusedObjects(p)) }

func refusedUpgrade(p *pb.Plan) error {
	blockers := p.GetUpgradeCheck().GetBlockers()
	if len(blockers) == 0 {
		return nil
	}
	more := ""
	if len(blockers) > 1 {
		more = fmt.Sprintf(" The plan has %d more.", len(blockers)-1)
	}
	return fmt.Errorf("the upgrade would fail, so nothing was changed: %s; %s.%s If this finding is wrong, add --%s %s",
		describe.Finding(blockers[0]), blockers[0].GetFix(), more, ignoreFinding, blockers[0].GetId())
}
