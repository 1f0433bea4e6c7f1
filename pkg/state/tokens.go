package state

import (
	"crypto/subtle"
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// endedTokenMemory is how long a dead token is kept, so that its user hears "expired" and not "unknown".
const endedTokenMemory = 30 * 24 * time.Hour

// TokenState says whether a join token can be used.
type TokenState string

// The states of a join token.
const (
	TokenValid   TokenState = "valid"
	TokenRevoked TokenState = "revoked"
	TokenExpired TokenState = "expired"
	TokenUsedUp  TokenState = "used-up"
)

// TokenStateAt returns a join token's state at a time.
func TokenStateAt(token *storage.JoinToken, now time.Time) TokenState {
	switch {
	case token.GetRevokeTime() != nil:
		return TokenRevoked
	case token.GetExpireTime() != nil && !now.Before(token.GetExpireTime().AsTime()):
		return TokenExpired
	case token.GetMaxUses() > 0 && token.GetUses() >= token.GetMaxUses():
		return TokenUsedUp
	}
	return TokenValid
}

// RoleName returns "worker" or "controller".
func RoleName(role pb.NodeRole) string {
	return strings.ToLower(strings.TrimPrefix(role.String(), "NODE_ROLE_"))
}

// FindToken returns the join token with this ID and secret, whatever its state.
func (s State) FindToken(id string, secretHash []byte) (*storage.JoinToken, error) {
	token := s.JoinToken(id)
	if token == nil || subtle.ConstantTimeCompare(token.GetSecretHash(), secretHash) != 1 {
		return nil, refusal.Unauthenticated.Errorf("wrong token: the join token is unknown to this cluster; " +
			"make one with `ctl join-token create`")
	}
	return token, nil
}

// CheckToken refuses a token that cannot enrol a host in this role now.
func CheckToken(token *storage.JoinToken, role pb.NodeRole, now time.Time) error {
	fix := "make a new one with `ctl join-token create --role " + RoleName(role) + "`"
	if token.GetRole() != role {
		return refusal.Denied.Errorf("join token %s has the wrong role: it enrols a %s, and this host asks to be a %s; %s",
			token.GetId(), RoleName(token.GetRole()), RoleName(role), fix)
	}
	switch TokenStateAt(token, now) {
	case TokenRevoked:
		return refusal.Unauthenticated.Errorf("join token %s was revoked; %s", token.GetId(), fix)
	case TokenExpired:
		return refusal.Unauthenticated.Errorf("join token %s expired at %s; %s", token.GetId(),
			token.GetExpireTime().AsTime().Format(time.RFC3339), fix)
	case TokenUsedUp:
		return refusal.Unauthenticated.Errorf("join token %s is used up (%d of %d uses); %s", token.GetId(), token.GetUses(), token.GetMaxUses(),
			fix)
	}
	return nil
}

func (s State) createJoinToken(c *storage.Command, token *storage.JoinToken) error {
	if s.JoinToken(token.GetId()) != nil {
		return refusal.Conflict.Errorf("a join token has the ID %s already; try again", token.GetId())
	}
	longAgo, changes := c.GetTime().AsTime().Add(-endedTokenMemory), map[string]*storage.JoinToken{}
	for id, old := range s.AllJoinTokens() {
		if old.GetCreateTime().AsTime().Before(longAgo) && old.GetRevokeTime().AsTime().Before(longAgo) &&
			TokenStateAt(old, longAgo) != TokenValid {
			changes[id] = nil
		}
	}
	// One that a node joined with stays.
	for _, node := range s.SortedNodes() {
		delete(changes, node.GetJoinTokenId())
	}
	changes[token.GetId()] = token
	s.setTokens(changes)
	return nil
}

func (s State) revokeJoinToken(c *storage.Command, id string) error {
	token := s.JoinToken(id)
	if token == nil {
		return refusal.NotFound.Errorf("no join token has that ID; `ctl join-token list` shows them")
	}
	if token.GetRevokeTime() == nil {
		token = shallow(token)
		token.RevokeTime = c.GetTime()
		s.setTokens(map[string]*storage.JoinToken{id: token})
	}
	return nil
}
