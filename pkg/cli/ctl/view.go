package ctl

import (
	"context"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/cli/ctl/internal/live"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/internal/progress"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// statusEvery is how often the status is fetched only to be shown.
const statusEvery = time.Second

func addVerboseFlag(cmd *cobra.Command) {
	cmd.Flags().BoolP("verbose", "v", false, "also print what is in the way at each change, raw errors included")
}

// startView shows a command's progress until end is called, which returns the time taken. Warnings appear above it.
func startView(cmd *cobra.Command, first progress.Snapshot) (view *live.View, end func() time.Duration) {
	stderr := cmd.ErrOrStderr()
	verbose, _ := cmd.Flags().GetBool("verbose")
	view = live.Start(stderr, first, verbose)
	cmd.SetErr(view)
	return view, func() time.Duration {
		cmd.SetErr(stderr)
		return view.Close()
	}
}

// addStatus fetches the status for a view. No command fails for lack of it.
func addStatus(ctx context.Context, c *client.Client, snapshot *progress.Snapshot) {
	response, err := c.GetStatus(ctx, &pb.GetStatusRequest{})
	if snapshot.Silence = ""; err == nil {
		snapshot.Status = response.GetStatus()
	} else if status.Code(err) == codes.Unavailable {
		snapshot.Silence = err.Error()
	}
}

// showOperation returns the callback for WaitOperation. It makes its calls in turn with that one's, since any call may renew the
// credentials, and one that ran beside it would be cut short as the operation ends.
func showOperation(ctx context.Context, c *client.Client, view *live.View) func(*pb.Operation) {
	var snapshot progress.Snapshot
	var fetched time.Time
	return func(op *pb.Operation) {
		if op != snapshot.Operation {
			snapshot.Operation, snapshot.Silence = op, ""
		}
		if op.GetEndTime() == nil && time.Since(fetched) >= statusEvery {
			addStatus(ctx, c, &snapshot)
			fetched = time.Now()
		}
		view.Show(snapshot)
	}
}

// showRemoval shows the cluster while one long call removes a node, until end is called.
func showRemoval(ctx context.Context, cmd *cobra.Command, c *client.Client, name string) (end func()) {
	snapshot := progress.Snapshot{Title: "Removing " + name}
	view, endView := startView(cmd, snapshot)
	ctx, cancel := context.WithCancel(ctx)
	var polling sync.WaitGroup
	polling.Go(func() {
		for watch.Sleep(ctx, statusEvery) {
			addStatus(ctx, c, &snapshot)
			snapshot.Blockers = nil
			for _, problem := range snapshot.Status.GetProblems() {
				if problem.GetNode() == name && problem.GetComponent() == bundle.ControlPlaneD {
					snapshot.Blockers = append(snapshot.Blockers, problem)
				}
			}
			view.Show(snapshot)
		}
	})
	return func() {
		cancel()
		polling.Wait()
		endView()
	}
}
