package nodelet

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/eyewall-k8s/eyewall/pkg/enroll"
	"github.com/eyewall-k8s/eyewall/pkg/host/preflight"
)

// ErrNotReady says that the host failed a check.
var ErrNotReady = errors.New("the host is not ready")

// Joined is the result of a join.
type Joined struct {
	Cluster, Pool string
	// Already is true if an earlier join had enrolled the host.
	Already bool
	// Checks are the host checks, none of which failed.
	Checks []preflight.Result
}

// Join checks the host and enrols it as a worker. It is safe to repeat.
func Join(ctx context.Context, host Host, request enroll.Request) (Joined, error) {
	if _, err := os.Stat(host.enrolmentPath()); err == nil {
		return Joined{}, fmt.Errorf("this host is a controller (it has %s); `nodelet run` enrols it by itself", host.enrolmentPath())
	}
	join, checks, err := host.begin(ctx, request)
	if err != nil {
		return Joined{}, err
	}
	defer join.Close()
	if err := preflight.Err(checks); err != nil {
		return Joined{}, fmt.Errorf("%w, and nothing was enrolled:\n%w", ErrNotReady, err)
	}
	if !join.Verdict.GetEnrolled() {
		// A running nodelet would keep its old identity, and put it back.
		lock, err := host.lock()
		if err != nil {
			return Joined{}, err
		}
		defer lock.Close()
		// A kubelet registers its Node only when it starts.
		if _, err := host.stopKubelet(ctx); err != nil {
			return Joined{}, err
		}
		if err := host.mark(request.Adopt); err != nil {
			return Joined{}, err
		}
	}
	response, err := join.Finish(ctx)
	if err != nil {
		return Joined{}, err
	}
	if err := os.Remove(host.path(removedPath)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Joined{}, err
	}
	return Joined{Cluster: response.GetCluster(), Pool: response.GetPool(), Already: join.Verdict.GetEnrolled(), Checks: checks}, nil
}

// begin asks the cluster what it needs of the host, and checks the host against that.
func (h Host) begin(ctx context.Context, request enroll.Request) (*enroll.Join, []preflight.Result, error) {
	request.CredentialsPath = h.path(credentialsPath)
	join, err := enroll.Begin(ctx, request)
	if err != nil || !h.Kubelet {
		return join, nil, err
	}
	options := h.preflightOptions(join.Verdict.GetRequirements(), parseAddresses(request.Addresses))
	options.Running, options.ClockSkew, options.Adopting = join.Returning, &join.ClockSkew, request.Adopt
	checks := preflight.Run(ctx, options)
	if request.Adopt && !join.Verdict.GetEnrolled() {
		checks = append(checks, h.adoptionChecks(ctx, request.Name, false)...)
	}
	return join, checks, nil
}
