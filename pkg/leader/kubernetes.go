package leader

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
	"github.com/eyewall-k8s/eyewall/pkg/internal/patience"
	"github.com/eyewall-k8s/eyewall/pkg/kube"
	"github.com/eyewall-k8s/eyewall/pkg/operation"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

const (
	// askTimeout bounds one question to an apiserver, which may be on a dead host.
	askTimeout = 2 * time.Second
	// republishWait is ample for an apiserver that still trusts a CA to publish it again.
	republishWait = time.Second
)

// dialKubernetes connects to the applier's apiserver, which works if any does.
func (t *Term) dialKubernetes(s state.State) (*kube.Client, error) {
	return t.dialAPIServer(s, s.Node(s.GetApplier()))
}

func (t *Term) dialAPIServer(s state.State, controller *storage.Node) (*kube.Client, error) {
	trusted, pair, err := t.Resolver.AdminClient(s, state.KubernetesCA, time.Now())
	if err != nil {
		return nil, err
	}
	// Typhoon's certificate has no address of a host. Ours have this name too.
	if s.Adopting() && s.GetAdoption().GetTool() == adoption.Typhoon {
		return kube.DialAs(apiServerURL(controller), "kubernetes.default.svc", trusted, pair)
	}
	return kube.Dial(apiServerURL(controller), trusted, pair)
}

// CheckKubelet has an apiserver call a node's kubelet. A controller's own does it, so that the first
// controller of a rollout also proves a change to the apiserver.
func (t *Term) CheckKubelet(ctx context.Context, node *storage.Node) error {
	s, through := t.Store.State(), node
	if !node.GetController().GetServing() || !state.VotesInEtcd(node) || node.GetController().GetRebuilding() != nil {
		through = s.Node(s.GetApplier())
	}
	client, err := t.dialAPIServer(s, through)
	if err != nil {
		return err
	}
	defer client.Close()
	// A slow node allows more time. The rest of it is for the answer to get back.
	limit := askTimeout
	if deadline, set := ctx.Deadline(); set {
		limit = min(max(limit, time.Until(deadline)*2/3), patience.Most*askTimeout)
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if err := client.CallKubelet(ctx, node.GetName()); err != nil {
		return fmt.Errorf("the apiserver on %s cannot reach the kubelet: %w", through.GetName(), err)
	}
	return nil
}

func apiServerURL(node *storage.Node) string {
	return render.AdminEndpoint(desired.RenderNode(node)).GetUrl()
}

// neverRan reports whether the hosts only write files, and nothing has run from those.
func (t *Term) neverRan(s state.State) bool {
	report := t.sessions.observation(s.Node(s.GetApplier()).GetId()).Report
	return !s.EtcdHasRun() && report.GetFilesOnly() && report.GetApplier().GetApiError() != ""
}

// LegacyTokens returns the Secrets whose tokens a new service-account key would break.
func (t *Term) LegacyTokens(ctx context.Context) ([]string, error) {
	s := t.Store.State()
	if t.neverRan(s) {
		return nil, nil
	}
	client, err := t.dialKubernetes(s)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	return client.LegacyTokens(ctx)
}

// ForeignTokens returns the IDs of the bootstrap tokens that are not Eyewall's, which no rotation ends.
func (t *Term) ForeignTokens(ctx context.Context) ([]string, error) {
	s := t.Store.State()
	client, err := t.dialKubernetes(s)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ids, err := client.BootstrapTokens(ctx)
	for _, generation := range s.Generations(state.BootstrapToken) {
		ids = slices.DeleteFunc(ids, func(id string) bool { return id == string(s.Key(state.BootstrapToken, generation).GetPublic()) })
	}
	return ids, err
}

// checkTokens tries the bootstrap tokens on every apiserver. One that does not answer serves no
// kubelet either, and reads the tokens afresh when it starts.
func (t *Term) checkTokens(ctx context.Context, s state.State, op *storage.Operation) error {
	if t.neverRan(s) {
		return nil
	}
	trust := state.CurrentPhase(op).GetTarget().GetKeys()[state.BootstrapToken]
	answered := false
	for _, node := range s.Controllers() {
		wrong, err := t.wrongToken(ctx, s, node, trust)
		if wrong != "" {
			return fmt.Errorf("the apiserver on %s to %s", node.GetName(), wrong)
		}
		answered = answered || err == nil
	}
	if !answered {
		return errors.New("an apiserver to answer")
	}
	return nil
}

// wrongToken says what an apiserver has yet to do, or "".
func (t *Term) wrongToken(ctx context.Context, s state.State, node *storage.Node, trust *storage.Trust) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience.For(t.patientWith(ctx, bundle.APIServer, node), askTimeout))
	defer cancel()
	client, err := kube.Dial(apiServerURL(node), desired.Trusted(s, state.KubernetesCA), nil)
	if err != nil {
		return "", err
	}
	defer client.Close()
	for _, generation := range s.Generations(state.BootstrapToken) {
		// An apiserver remembers for ten seconds that it accepted a token, so an old one is only tried once it should be gone.
		wanted := slices.Contains(trust.GetAccepted(), generation)
		if wanted && generation != slices.Max(trust.GetAccepted()) {
			continue
		}
		token, err := t.Resolver.Key(s, state.BootstrapToken, generation)
		if err != nil {
			return "", err
		}
		if accepted, err := client.Accepts(ctx, string(token.Secret)); err != nil {
			return "", err
		} else if accepted != wanted {
			return fmt.Sprintf("%s the token %s", map[bool]string{true: "accept", false: "refuse"}[wanted], token.Public), nil
		}
	}
	return "", nil
}

func (t *Term) forgetAuthorities(ctx context.Context, s state.State, op *storage.Operation) error {
	if t.neverRan(s) {
		return nil
	}
	name := op.GetRotation().GetKey()
	retired := desired.Retired(s, name)
	client, err := t.dialKubernetes(s)
	if err != nil {
		return err
	}
	defer client.Close()
	if s.GetAdoption() != nil && name == state.KubernetesCA {
		if err := client.RenewClusterInfo(ctx, retired, desired.Trusted(s, name)); err != nil {
			return err
		}
	}
	found, err := client.ForgetAuthorities(ctx, retired)
	if found && err == nil {
		watch.Sleep(ctx, republishWait)
		return errors.New("the apiservers to stop publishing the old CA")
	}
	return err
}

// watchAbsentControllers finds out, for an operation that needs every apiserver, whether a controller's pods run without its nodelet.
func (t *Term) watchAbsentControllers(ctx context.Context) {
	answers := func(node *storage.Node, port uint16) bool {
		conn, err := (&net.Dialer{Timeout: askTimeout}).DialContext(ctx, "tcp", netip.AddrPortFrom(desired.Addresses(node)[0], port).String())
		return err == nil && conn.Close() == nil
	}
	needsAll := func(op *storage.Operation) bool { return op.GetExclusive() && operation.NeedsEveryAPIServer(op) }
	for watch.Sleep(ctx, t.untilTick()) {
		s, down := t.Store.State(), map[string]bool{}
		if slices.ContainsFunc(s.Unfinished(), needsAll) {
			for _, node := range s.Controllers() {
				down[node.GetId()] = !t.sessions.connected(node.GetId()) && !answers(node, bundle.APIServerPort) &&
					!answers(node, bundle.EtcdClientPort)
			}
		}
		t.down.Set(down)
	}
}
