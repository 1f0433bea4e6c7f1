package ctl

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const skipDryRun = "skip-dry-run"

func addDryRunFlag(cmd *cobra.Command) {
	cmd.Flags().Bool(skipDryRun, false, "do not try new and changed objects on the apiserver first")
}

// skipsDryRun is false for a command that has no such flag.
func skipsDryRun(cmd *cobra.Command) bool {
	skip, _ := cmd.Flags().GetBool(skipDryRun)
	return skip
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
