package ctl

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/internal/keys"
	"github.com/eyewall-k8s/eyewall/pkg/internal/userfile"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func (a *app) rotate() *cobra.Command {
	authorities := map[string]pb.Secret{
		"kubernetes": pb.Secret_SECRET_KUBERNETES_CA, "etcd": pb.Secret_SECRET_ETCD_CA,
		"aggregation": pb.Secret_SECRET_AGGREGATION_CA, "eyewall": pb.Secret_SECRET_EYEWALL_CA,
	}
	return cli.Group("rotate", "Replace certificates, authorities and keys while the cluster serves",
		a.rotateAll(),
		a.rotating(&cobra.Command{
			Use: "certs", Short: "Renew every host's certificates now", Example: "  ctl rotate certs",
		}, rotation{secret: pb.Secret_SECRET_CERTIFICATES}),
		a.rotating(&cobra.Command{
			Use: "ca NAME", Short: "Replace a certificate authority: kubernetes, etcd, aggregation or eyewall",
			ValidArgs: slices.Sorted(maps.Keys(authorities)),
			Example:   "  ctl rotate ca etcd\n  ctl rotate ca kubernetes --keep-old 7d",
		}, rotation{
			byName: authorities, forcible: true, overlapFlag: "keep-old", overlapUsage: "how long the old CA stays accepted once the new one signs",
		}),
		a.rotating(&cobra.Command{
			Use: "service-account-key", Short: "Replace the key that signs service-account tokens",
			Example: "  ctl rotate service-account-key\n  ctl rotate service-account-key --urgent --overlap 5m",
		}, rotation{
			secret: pb.Secret_SECRET_SERVICE_ACCOUNT_KEY, forcible: true, overlapFlag: "overlap",
			overlapUsage: "how long the old key's tokens stay valid (default 25h); with less, kubelets restart to renew their pods' tokens",
		}),
		a.rotating(&cobra.Command{
			Use: "encryption-key", Short: "Replace the key that encrypts Secrets in etcd, and rewrite them", Example: "  ctl rotate encryption-key",
		}, rotation{secret: pb.Secret_SECRET_ENCRYPTION_KEY, forcible: true}),
		a.rotating(&cobra.Command{
			Use: "sealing-key", Short: "Replace the key that seals Eyewall's own state", Example: "  ctl rotate sealing-key",
		}, rotation{secret: pb.Secret_SECRET_SEALING_KEY, forcible: true}),
	)
}

// rotation is what sets one rotating command apart from the others.
type rotation struct {
	secret pb.Secret
	// byName, if set, has the secrets that the command's argument chooses from.
	byName                    map[string]pb.Secret
	forcible                  bool
	overlapFlag, overlapUsage string
}

func (a *app) rotating(cmd *cobra.Command, r rotation) *cobra.Command {
	flags, request, overlap := addOperationFlags(cmd), &pb.RotateRequest{Secret: r.secret}, new(time.Duration)
	planOnly := cmd.Flags().Bool("plan", false, "show the plan, and change nothing")
	if r.forcible {
		cmd.Flags().BoolVar(&request.Force, "force", false, "do not wait for absent nodes")
	}
	if keys.For(r.secret).SignsPods {
		cmd.Flags().BoolVar(&request.Urgent, "urgent", false, "sign with the new key at once, before outside verifiers have fetched it")
	}
	if r.overlapFlag != "" {
		overlap = cli.DurationFlag(cmd, r.overlapFlag, 0, r.overlapUsage)
	}
	cmd.Args = cobra.MatchAll(cli.Args(min(1, len(r.byName))), func(_ *cobra.Command, args []string) error {
		if len(args) > 0 {
			if request.Secret = r.byName[args[0]]; request.GetSecret() == pb.Secret_SECRET_UNSPECIFIED {
				return fmt.Errorf("there is no such authority; choose one of %s", strings.Join(cmd.ValidArgs, ", "))
			}
		}
		return nil
	})
	cmd.RunE = a.waiting(func(ctx context.Context, cmd *cobra.Command, c *client.Client, _ []string) error {
		if cmd.Flags().Changed(r.overlapFlag) {
			request.Overlap = durationpb.New(*overlap)
		}
		request.ValidateOnly = true
		planned, err := callRotate(ctx, c, request)
		if err != nil {
			return err
		}
		plan := planned.GetPlan()
		if *planOnly {
			return a.format.Print(cmd, plan, func(w io.Writer) { printRotationPlan(w, plan) })
		}
		printRotationPlan(cmd.ErrOrStderr(), plan)
		if err := a.checkRenewable(request.GetSecret()); err != nil {
			return err
		}
		if plan.GetDisruptive() && !*flags.yes {
			if err := a.confirm(ctx, cmd, c, "Change"); err != nil {
				return err
			}
		}
		op, err := startRotation(ctx, c, request, plan)
		if err == nil && !*flags.noWait {
			op, err = follow(ctx, cmd, c, op.GetId(), *flags.timeout)
		}
		if err != nil {
			return err
		}
		return a.printOperation(cmd, op)
	})
	return cmd
}

// startRotation only joins a rotation under way if there is nothing to amend. Were that to end just now, a call would start another.
func startRotation(ctx context.Context, c *client.Client, request *pb.RotateRequest, plan *pb.RotationPlan) (*pb.Operation, error) {
	if plan.GetUnderWay() != 0 && !plan.GetDisruptive() {
		return pickOperation(ctx, c, []string{fmt.Sprint(plan.GetUnderWay())})
	}
	request.ValidateOnly = false
	response, err := callRotate(ctx, c, request)
	return response.GetOperation(), err
}

func callRotate(ctx context.Context, c *client.Client, request *pb.RotateRequest) (*pb.RotateResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return c.Rotate(ctx, request)
}

// checkRenewable refuses a rotation that would lock this very command out.
func (a *app) checkRenewable(secret pb.Secret) error {
	if secret != pb.Secret_SECRET_EYEWALL_CA {
		return nil
	}
	path, err := a.findCredentials()
	if err == nil {
		err = userfile.Update(path, func(old []byte) ([]byte, error) { return old, nil })
	}
	if err != nil {
		return fmt.Errorf("nothing was changed, since ctl could not store its renewed credentials: %w; give --config a copy that can be written",
			err)
	}
	return nil
}

func printRotationPlan(w io.Writer, p *pb.RotationPlan) {
	if p.GetUnderWay() != 0 {
		cli.Printf(w, "Cluster %s: operation %d (%s) is under way already, and goes on.\n", p.GetCluster(), p.GetUnderWay(), p.GetSummary())
	} else {
		cli.Printf(w, "Cluster %s: %s, in phases:\n", p.GetCluster(), p.GetSummary())
	}
	for i, phase := range p.GetPhases() {
		line := phase.GetName()
		if restarts := phase.GetControllerRestarts(); len(restarts) > 0 {
			line += "; on one controller at a time, restart " + strings.Join(restarts, ", ")
		}
		if restarts := phase.GetWorkerRestarts(); len(restarts) > 0 {
			line += "; on workers, in waves, restart " + strings.Join(restarts, ", ")
		}
		cli.Printf(w, "  %d. %s\n", i+1, line)
	}
	if len(p.GetConsequences()) > 0 {
		cli.Printf(w, "What follows:\n  %s\n", strings.Join(p.GetConsequences(), "\n  "))
	}
}
