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

	var tokens []string
	for _, id := range slices.Sorted(maps.Keys(s.GetJoinTokens())) {
		if state.TokenStateAt(s.GetJoinTokens()[id], now) == state.TokenValid {
			tokens = append(tokens, id)
		}
	}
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
