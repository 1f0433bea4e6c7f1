package kube

import (
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/internal/patience"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/addons"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/approver"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/inventory"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/nodes"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// connectPoll is short because bring-up waits on the first apply.
	connectPoll = 100 * time.Millisecond
	// readyPoll is how soon an outage, or a renewed certificate, is noticed.
	readyPoll = 500 * time.Millisecond
	// lapse is how long an apiserver that answers may be unready before it counts as out. An overloaded one fails its
	// etcd check now and then, and would never recover if each time cost it every list and apply again.
	lapse = 30 * time.Second
)

// term is one unbroken period as the applier. Nothing that it learns is trusted in the next, since
// another node may have been the applier in between.
type term struct {
	applier  *Applier
	endpoint *pb.Endpoint
	addons   *addons.Manager
	nodes    *nodes.Keeper
	approver *approver.Approver

	mu       sync.Mutex
	apiError string
}

func newTerm(a *Applier, endpoint *pb.Endpoint) *term {
	inv := inventory.New(a.repaired)
	keeper := nodes.NewKeeper(nodes.Config{Log: a.log, Inventory: inv, Changed: a.changed.Raise, Repaired: a.repaired})
	return &term{
		applier: a, endpoint: endpoint, nodes: keeper, approver: approver.New(a.log), apiError: "the apiserver has not answered yet",
		addons: addons.NewManager(addons.Config{
			Log: a.log, Inventory: inv, Nodes: keeper.States, Changed: a.changed.Raise, Repaired: a.repairedIn,
		}),
	}
}

func (t *term) run(ctx context.Context) {
	for {
		client, err := conn.New(t.endpoint.GetUrl(), func() (conn.Credentials, error) {
			return endpointCredentials(t.applier.root, t.endpoint)
		})
		if err == nil {
			client.SetDetour(t.addons.Detour(client))
			// The client is kept, since it has learned how slow the apiserver is.
			for ctx.Err() == nil {
				t.serve(ctx, client)
				client.Close()
			}
			return
		}
		t.setAPIError(err)
		if !watch.Sleep(ctx, connectPoll) {
			return
		}
	}
}

// serve works for as long as the apiserver is ready. Starting over after an outage is what brings
// the watches back at once and restarts the Leases' clocks.
func (t *term) serve(ctx context.Context, client *conn.Client) {
	var pace patience.Pace
	for began := time.Now(); ; {
		turn := patience.Begin()
		if t.probe(ctx, client) == nil {
			break
		}
		// The poll adds a fiftieth at most to a wait that is long already.
		if !watch.Sleep(ctx, pace.Rest(turn.Rest(min(max(connectPoll, time.Since(began)/50), 2*readyPoll)))) {
			return
		}
	}
	t.applier.log.Info("applying addons", "apiserver", t.endpoint.GetUrl())
	workCtx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		for t.addons.Claim(workCtx, client) == nil {
			t.write(workCtx, client)
		}
	})
	for lastReady, rest := time.Now(), readyPoll; watch.Sleep(ctx, rest); {
		turn := patience.Begin()
		err := t.probe(ctx, client)
		if rest = turn.Rest(readyPoll); err == nil {
			lastReady = time.Now()
		} else if !errors.Is(err, conn.ErrNotReady) || time.Since(lastReady) > lapse {
			break
		}
	}
	cancel()
	running.Wait()
}

// write keeps addons and Nodes true until ctx ends or a newer applier shows up.
func (t *term) write(ctx context.Context, client *conn.Client) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { t.nodes.Run(conn.WithAuthor(ctx, bundle.CoreAddon), client) })
	running.Go(func() { t.approver.Run(conn.WithAuthor(ctx, bundle.CoreAddon), client) })
	t.addons.Run(ctx, client)
	cancel()
	running.Wait()
}

func (t *term) probe(ctx context.Context, client *conn.Client) error {
	err := client.Ready(ctx)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if errors.Is(err, context.DeadlineExceeded) {
		// The connection may be dead. One that got an answer is kept, which spares a starting apiserver the handshakes.
		client.Close()
	}
	t.setAPIError(err)
	return err
}

func (t *term) setAPIError(err error) {
	message := ""
	if err != nil {
		message = conn.Bounded(err.Error())
	}
	t.mu.Lock()
	old := t.apiError
	t.apiError = message
	t.mu.Unlock()
	if old == message {
		return
	}
	if old == "" {
		t.applier.log.Warn("lost the apiserver", "error", message)
	}
	t.applier.changed.Raise()
}

func (t *term) status() *pb.ApplierStatus {
	t.mu.Lock()
	defer t.mu.Unlock()
	// The Nodes go first, so that the addons are judged against all that are listed as Ready.
	ready := t.nodes.Ready()
	status := &pb.ApplierStatus{ApiError: t.apiError, Addons: t.addons.Status()}
	if t.apiError != "" {
		// The workers may still be winding down, and what they knew is stale already.
		for _, addon := range status.GetAddons() {
			addon.State, addon.Available, addon.Message = pb.AddonState_ADDON_STATE_PENDING, false, "waiting for the apiserver"
		}
		return status
	}
	status.ReadyNodes, status.TroubledNodes = ready, t.nodes.Troubles()
	for name, since := range t.nodes.SilentLeases() {
		if status.SilentLeases == nil {
			status.SilentLeases = map[string]*timestamppb.Timestamp{}
		}
		status.SilentLeases[name] = timestamppb.New(since)
	}
	return status
}
