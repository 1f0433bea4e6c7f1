package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/keys"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// rotationConsequences says what stops working, and when.
func rotationConsequences(s state.State, rotation *storage.Rotation, now time.Time) []string {
	overlap := config.Duration(rotation.GetOverlap().AsDuration())
	end := "at the end"
	if overlap > 0 {
		end = fmt.Sprintf("after an overlap of %s", overlap)
	}
	key := keys.Named(rotation.GetKey())
	lines := key.Consequences(end)

	if names := validCredentials(s, now, func(a *storage.Access) bool { return !state.Durable(a) }); key.Name == state.EyewallCA {
		fate := "the others are revoked if they were not used, which frees their names"
		if !s.RecordsRenewals() {
			fate = "the others stay listed until you revoke them, since only after `ctl upgrade` does the cluster record which were used"
		}
		lines = append(lines, "these credentials outlive the old CA only if ctl or the SDK uses them first: "+strings.Join(names, ", ")+
			"; `controlplane-d admin-config` replaces admin, and "+fate)
		if durable := validCredentials(s, now, state.Durable); len(durable) > 0 {
			lines = append(lines, "these durable credentials, and every copy of them, go on working even if they are not used: "+
				strings.Join(durable, ", "))
		}
	}

	tokens := validTokens(s, now, func(*storage.JoinToken) bool { return true })
	switch list := strings.Join(tokens, ", "); {
	case len(tokens) == 0:
	case key.PinnedByJoinTokens:
		lines = append(lines, end+", these join tokens, which pin the old CA, are revoked: "+list+"; make new ones once the rotation has begun")
	case key.Material == keys.Token:
		lines = append(lines, "these join tokens stay valid, and a host that joins with one gets the new token: "+list+
			"; `ctl join-token revoke` ends them")
	}
	if rotation.GetForce() {
		lines = append(lines, forceConsequence(key))
	}
	return lines
}

// stillOnOldCA says what the end of a rotation of Eyewall's CA would revoke if it came now.
func stillOnOldCA(s state.State, rotation *storage.Rotation, now time.Time) (lines []string) {
	if names := validCredentials(s, now, (*storage.Access).GetAwaitsRenewal); len(names) > 0 {
		lines = append(lines, "at the end, these credentials are revoked unless ctl or the SDK uses them first: "+strings.Join(names, ", "))
	}
	if ids := validTokens(s, now, func(t *storage.JoinToken) bool { return t.GetCaGeneration() != rotation.GetGeneration() }); len(ids) > 0 {
		lines = append(lines, "at the end, these join tokens, which pin the old CA, are revoked: "+strings.Join(ids, ", "))
	}
	return lines
}

func validCredentials(s state.State, now time.Time, wanted func(*storage.Access) bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.GetAccess())), func(name string) bool {
		return state.AccessExpired(s.GetAccess()[name], now) || !wanted(s.GetAccess()[name])
	})
}

func validTokens(s state.State, now time.Time, wanted func(*storage.JoinToken) bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(maps.Collect(s.AllJoinTokens()))), func(id string) bool {
		return state.TokenStateAt(s.JoinToken(id), now) != state.TokenValid || !wanted(s.JoinToken(id))
	})
}

func forceConsequence(key keys.Key) string {
	switch key.Method {
	case keys.CrossSigned:
		return "a node that is absent throughout is locked out: remove it, reset it and join it again"
	case keys.Rolling:
		return "absent nodes are not waited for, nor is a worker that has failed its gate; each catches up when it can"
	default:
		return "absent nodes are not waited for; each catches up when its nodelet next connects"
	}
}
