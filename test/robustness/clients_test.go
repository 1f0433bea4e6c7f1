package robustness

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// The pauses leave the daemons room on two cores. The one between writes also keeps a retry
	// within the operations that the cluster remembers.
	readPause  = 150 * time.Millisecond
	writePause = 500 * time.Millisecond
	retryPause = 100 * time.Millisecond
	// readTimeout is short, so that a paused leader wakes to a read that began after its successor's writes.
	readTimeout = time.Second
	// attemptTimeout is about one election. It grows with each attempt, for the sake of slow machines.
	attemptTimeout = 1500 * time.Millisecond
	// persistence is how long a client repeats a write before it leaves the outcome unknown.
	persistence = 20 * time.Second
	// mostRaces keeps the nodes of a long run within the pod range, and the leader's surveys cheap.
	mostRaces = 300

	configWriters = 2
)

// The clients are numbered for the visualisation, which gives each a row.
const (
	firstWriter = 0
	firstReader = firstWriter + configWriters
	firstRacer  = firstReader + controllers
	tokenKeeper = firstRacer + controllers
	lastReader  = tokenKeeper + 1
)

// workload is the clients of one run.
type workload struct {
	t        *testing.T
	cluster  *cluster
	history  *history
	replicas *replicas
	// serial makes values, names and request IDs unique.
	serial atomic.Uint32
	// revision is one that a client saw lately.
	revision atomic.Uint32
}

// start runs the clients until stop, which waits for them.
func (w *workload) start(seed uint64, duration time.Duration) (stop func()) {
	ctx, cancel := context.WithCancel(w.t.Context())
	var clients sync.WaitGroup
	repeat := func(id int, pause time.Duration, act func(context.Context, int, *rand.Rand)) {
		random := rand.New(rand.NewPCG(seed, uint64(1+id)))
		clients.Go(func() {
			for watch.Sleep(ctx, pause/2+time.Duration(random.Int64N(int64(pause)))) {
				act(ctx, id, random)
			}
		})
	}
	for i := range configWriters {
		repeat(firstWriter+i, writePause, w.writeConfig)
	}
	for i := range controllers {
		repeat(firstReader+i, readPause, w.read)
	}
	repeat(tokenKeeper, max(writePause, duration/mostRaces), w.raceForToken)
	return func() {
		cancel()
		clients.Wait()
	}
}

// unanswered reports whether an error leaves the outcome open. No other error is a fault's doing.
func unanswered(err error) bool {
	code := status.Code(err)
	return code == codes.Unavailable || code == codes.DeadlineExceeded || code == codes.Canceled
}

// write repeats a request at one controller after another, and records it as one event, because its
// retries must happen once. attempt fills in the answer. An impatient client makes one attempt only.
func (w *workload) write(ctx context.Context, e *event, first int, impatient bool, attempt func(ctx context.Context, at int) error) {
	e.start, e.outcome = w.history.now(), acknowledged
	ctx, cancel := context.WithTimeout(ctx, persistence)
	defer cancel()
	for n := 0; ; n++ {
		bounded, cancel := context.WithTimeout(ctx, attemptTimeout+time.Duration(n)*attemptTimeout/2)
		err := attempt(bounded, (first+n)%controllers)
		cancel()
		if err == nil {
			break
		}
		if !unanswered(err) {
			w.t.Errorf("%s failed with %s: %v", e.action, status.Code(err), err)
		}
		if !unanswered(err) || impatient || !watch.Sleep(ctx, retryPause) {
			e.outcome = unknown
			break
		}
	}
	w.history.record(*e)
}

func (w *workload) writeConfig(ctx context.Context, id int, random *rand.Rand) {
	n := w.serial.Add(1)
	e := &event{client: id, action: setConfig, timeout: firstTimeout + time.Duration(n)*time.Millisecond}
	if random.IntN(2) == 0 {
		e.ifRevision = w.revision.Load()
	}
	request := &pb.ApplyChangeRequest{RequestId: fmt.Sprint("request-", n), IfRevision: e.ifRevision, Change: &pb.Change{
		Kind: &pb.Change_Set{Set: &pb.Assignments{Assignments: []string{"rollout.timeout=" + e.timeout.String()}}},
	}}
	// An unconditional write that is abandoned would stay open for the rest of the checker's search.
	impatient := random.IntN(2) == 0 && e.ifRevision != 0
	w.write(ctx, e, random.IntN(controllers), impatient, func(ctx context.Context, at int) error {
		return w.cluster.withClient(at, func(api *client.Client) error {
			response, err := api.ApplyChange(ctx, request)
			switch code := status.Code(err); {
			case code == codes.Aborted && e.ifRevision != 0:
				e.outcome = refused
				return nil
			case code == codes.Aborted, code == codes.FailedPrecondition && strings.Contains(err.Error(), "operations are waiting"):
				// These refusals pass, so an earlier attempt that is still on its way could yet succeed.
				return status.Error(codes.Unavailable, err.Error())
			}
			e.revision = response.GetOperation().GetRevision()
			return err
		})
	})
}

// read keeps to one controller. A read that fails says nothing, so it is not recorded.
func (w *workload) read(ctx context.Context, id int, random *rand.Rand) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	var err error
	switch at, choice := id-firstReader, random.IntN(5); {
	case choice < 2:
		_, err = w.readConfig(ctx, id, w.cluster.asAdmin[at])
	case choice < 4:
		_, err = w.readTokens(ctx, id, w.cluster.asAdmin[at])
	default:
		_, err = w.replicas.probe(ctx, w.t, at)
	}
	if err != nil && !unanswered(err) {
		w.t.Errorf("a read failed with %s: %v", status.Code(err), err)
	}
}

func (w *workload) readConfig(ctx context.Context, id int, api pb.ClusterServiceClient) (event, error) {
	e := event{client: id, action: getConfig, outcome: acknowledged, start: w.history.now()}
	response, err := api.GetConfig(ctx, &pb.GetConfigRequest{})
	if err != nil {
		return e, err
	}
	var file struct {
		Rollout struct{ Timeout config.Duration }
	}
	if err := json.Unmarshal([]byte(response.GetFile()), &file); err != nil {
		return e, err
	}
	e.revision, e.timeout = response.GetRevision(), file.Rollout.Timeout.Std()
	w.history.record(e)
	w.revision.Store(e.revision)
	return e, nil
}

func (w *workload) readTokens(ctx context.Context, id int, api pb.ClusterServiceClient) (event, error) {
	e := event{client: id, action: listTokens, outcome: acknowledged, start: w.history.now(), uses: map[string]uint32{}}
	for request := (&pb.ListJoinTokensRequest{}); ; {
		page, err := api.ListJoinTokens(ctx, request)
		if err != nil {
			return e, err
		}
		for _, token := range page.GetJoinTokens() {
			if token.GetRole() == pb.NodeRole_NODE_ROLE_WORKER {
				e.uses[token.GetId()] = token.GetUses()
			}
		}
		if request.PageToken = page.GetNextPageToken(); request.PageToken == "" {
			w.history.record(e)
			return e, nil
		}
	}
}

// raceForToken makes a one-use token, and presents it at every controller at once, each time as
// another host. Some races have a revocation in them.
func (w *workload) raceForToken(ctx context.Context, id int, random *rand.Rand) {
	created := &event{client: id, action: createToken}
	request := &pb.CreateJoinTokenRequest{
		RequestId: fmt.Sprint("request-", w.serial.Add(1)), Role: pb.NodeRole_NODE_ROLE_WORKER, Uses: new(uint32(1)),
	}
	var secret string
	w.write(ctx, created, random.IntN(controllers), false, func(ctx context.Context, at int) error {
		return w.cluster.withClient(at, func(api *client.Client) error {
			response, err := api.CreateJoinToken(ctx, request)
			created.token, secret = response.GetJoinToken().GetId(), response.GetToken()
			return err
		})
	})
	if created.outcome != acknowledged {
		return
	}

	var racers sync.WaitGroup
	defer racers.Wait()
	for i := range controllers {
		impatient := random.IntN(3) == 0
		racers.Go(func() { w.enrol(ctx, i, impatient, created.token, secret) })
	}
	if random.IntN(3) == 0 {
		e := &event{client: id, action: revokeToken, token: created.token}
		w.write(ctx, e, random.IntN(controllers), random.IntN(3) == 0, func(ctx context.Context, at int) error {
			response, err := w.cluster.asAdmin[at].RevokeJoinToken(ctx, &pb.RevokeJoinTokenRequest{Id: e.token})
			e.node = strings.Join(response.GetNodes(), ",")
			return err
		})
	}
}

func (w *workload) enrol(ctx context.Context, racer int, impatient bool, token, secret string) {
	key, err := pki.NewKey()
	var csr []byte
	if err == nil {
		csr, err = pki.NewRequest(key)
	}
	if err != nil {
		w.t.Errorf("make a host's key: %v", err)
		return
	}
	n := w.serial.Add(1)
	e := &event{client: firstRacer + racer, action: enrol, token: token, node: fmt.Sprint("w", n)}
	// The address is only recorded: nothing dials a worker.
	address := netip.AddrFrom4([4]byte{127, 255 - byte(n>>16), byte(n >> 8), byte(n)})
	candidate := &pb.Candidate{
		Token: secret, Role: pb.NodeRole_NODE_ROLE_WORKER, Name: e.node, Addresses: []string{address.String()}, Csr: csr,
	}
	w.write(ctx, e, racer, impatient, func(ctx context.Context, at int) error {
		_, err := w.cluster.asStranger[at].Enroll(ctx, &pb.EnrollRequest{Candidate: candidate})
		if status.Code(err) == codes.Unauthenticated {
			e.outcome = refused
			return nil
		}
		return err
	})
}
