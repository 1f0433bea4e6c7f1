package api

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	workerTokenTTL = 24 * time.Hour
	// controllerTokenTTL is short because its holder gets every key of the cluster.
	controllerTokenTTL = time.Hour
)

func (c *clusterService) CreateJoinToken(ctx context.Context, request *pb.CreateJoinTokenRequest) (*pb.CreateJoinTokenResponse, error) {
	call, s, now := callOf(ctx), c.Store.State(), time.Now()
	record, err := c.describeToken(s, call.caller, request, now)
	if err != nil {
		return nil, err
	}
	requestID := cmp.Or(request.GetRequestId(), rand.Text())
	record.Id, record.CaGeneration = identity.NewTokenID(), desired.Newest(s, state.EyewallCA)
	token, err := c.deriveToken(s, record, requestID)
	if err != nil {
		return nil, err
	}
	record.SecretHash = token.SecretHash()
	id, err := call.write(ctx, &storage.Command{
		ReceiptKey: call.receiptKey(requestID),
		Audit:      fmt.Sprintf("create the join token %s, for the pool %s", record.GetId(), record.GetPool()),
		Action:     &storage.Command_CreateJoinToken{CreateJoinToken: record},
	})
	if err != nil {
		return nil, err
	}
	record = c.Store.State().JoinToken(id)
	if token, err = c.deriveToken(s, record, requestID); err != nil || !bytes.Equal(token.SecretHash(), record.GetSecretHash()) {
		return nil, refusal.Conflict.Errorf("a key was rotated since the first try, so the token %s cannot be shown; revoke it and make another",
			id)
	}
	return &pb.CreateJoinTokenResponse{Token: token.Reveal(), JoinToken: showToken(record, now), Servers: s.Servers()}, nil
}

// deriveToken makes the secret from the request ID, which is not stored either. A retry so gets the
// same token, although the state has only its hash.
func (c *clusterService) deriveToken(s state.State, record *storage.JoinToken, requestID string) (identity.JoinToken, error) {
	token := identity.JoinToken{ID: record.GetId()}
	secret, err := c.Resolver.SealingKeys().Digest(s.GetSealingGeneration(), "join-token", []byte(token.ID+requestID))
	if err != nil {
		return token, err
	}
	ca, err := c.Resolver.Authority(s, state.EyewallCA, record.GetCaGeneration())
	if err != nil {
		return token, err
	}
	copy(token.Secret[:], secret)
	token.Pin = identity.PinOf(ca.Certificate)
	return token, nil
}

// describeToken checks a request and fills in its defaults.
func (c *clusterService) describeToken(
	s state.State, caller identity.Identity, request *pb.CreateJoinTokenRequest, now time.Time,
) (*storage.JoinToken, error) {
	token := &storage.JoinToken{Role: request.GetRole(), CreateTime: timestamppb.New(now), Pool: cmp.Or(request.GetPool(), config.DefaultPool)}
	ttl := workerTokenTTL
	switch request.GetRole() {
	case pb.NodeRole_NODE_ROLE_WORKER:
	case pb.NodeRole_NODE_ROLE_CONTROLLER:
		if caller.Role != identity.Admin {
			return nil, refusal.Denied.Errorf("only an admin may admit controllers")
		}
		token.Pool, token.MaxUses, ttl = cmp.Or(request.GetPool(), config.ControllerPool), 1, controllerTokenTTL
	default:
		return nil, refusal.InvalidField("role", "a join token needs a role: worker or controller")
	}

	cluster, err := c.Resolver.Newest(s)
	if err != nil {
		return nil, err
	}
	if _, ok := cluster.Pool(token.GetPool()); !ok {
		return nil, refusal.InvalidField("pool", "there is no pool %.80q; the cluster has %s; add it under nodePools first",
			token.GetPool(), strings.Join(desired.PoolNames(cluster), ", "))
	}
	if (token.GetPool() == config.ControllerPool) != (token.GetRole() == pb.NodeRole_NODE_ROLE_CONTROLLER) {
		return nil, refusal.InvalidField("pool", "the pool %q is for controllers, and they are in no other; leave the pool out",
			config.ControllerPool)
	}

	if request.Uses != nil {
		token.MaxUses = request.GetUses()
	}
	if request.GetTtl() != nil {
		if ttl = request.GetTtl().AsDuration(); ttl <= 0 {
			return nil, refusal.InvalidField("ttl", "the ttl must be more than zero; for a token that does not expire, say never")
		}
	}
	if !request.GetNeverExpires() {
		token.ExpireTime = timestamppb.New(now.Add(ttl))
	}
	return token, nil
}

func (c *clusterService) ListJoinTokens(_ context.Context, request *pb.ListJoinTokensRequest) (*pb.ListJoinTokensResponse, error) {
	all := maps.Collect(c.Store.State().AllJoinTokens())
	ids := slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(id string) bool { return all[id].GetRevokeTime() != nil })
	ids, next := page(ids, request, func(id string) string { return id })
	response := &pb.ListJoinTokensResponse{NextPageToken: next}
	for _, id := range ids {
		response.JoinTokens = append(response.JoinTokens, showToken(all[id], time.Now()))
	}
	return response, nil
}

func (c *clusterService) RevokeJoinToken(ctx context.Context, request *pb.RevokeJoinTokenRequest) (*pb.RevokeJoinTokenResponse, error) {
	// A refused command stays in raft's log, and this "ID" may be a whole token given by mistake.
	if c.Store.State().JoinToken(request.GetId()) == nil {
		return nil, refusal.NotFound.Errorf("no join token has that ID; `ctl join-token list` shows them")
	}
	_, err := callOf(ctx).write(ctx, &storage.Command{
		Audit:  "revoke the join token " + request.GetId(),
		Action: &storage.Command_RevokeJoinToken{RevokeJoinToken: &storage.RevokeJoinToken{Id: request.GetId()}},
	})
	if err != nil {
		return nil, err
	}
	response := &pb.RevokeJoinTokenResponse{}
	for _, node := range c.Store.State().SortedNodes() {
		if node.GetJoinTokenId() == request.GetId() {
			response.Nodes = append(response.Nodes, node.GetName())
		}
	}
	return response, nil
}

func showToken(token *storage.JoinToken, now time.Time) *pb.JoinToken {
	return &pb.JoinToken{
		Id: token.GetId(), Role: token.GetRole(), Pool: token.GetPool(), CreateTime: token.GetCreateTime(), ExpireTime: token.GetExpireTime(),
		MaxUses: token.GetMaxUses(), Uses: token.GetUses(), State: string(state.TokenStateAt(token, now)),
	}
}
