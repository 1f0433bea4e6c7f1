package robustness

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"
)

// firstTimeout is rollout.timeout at revision 1. It and all later values are too long for a change
// to be reverted, so revisions only rise.
const firstTimeout = time.Hour

// object is the config or one token, and the operations on it. A history is linearizable if that of
// each object is, and apart they are far quicker to check.
type object struct {
	name       string
	model      porcupine.Model
	operations []porcupine.Operation
}

type configState struct {
	revision uint32
	timeout  time.Duration
}

func stepConfig(s configState, e event) (bool, configState) {
	if e.action == getConfig {
		return s == configState{e.revision, e.timeout}, s
	}
	if e.ifRevision != 0 && e.ifRevision != s.revision {
		return e.outcome != acknowledged, s
	}
	next := configState{s.revision + 1, e.timeout}
	return e.outcome == unknown || e.outcome == acknowledged && e.revision == next.revision, next
}

// tokenState is a token with one use.
type tokenState struct {
	live   bool
	holder string
}

func stepToken(id string, s tokenState, e event) (bool, tokenState) {
	switch e.action {
	case createToken:
		return true, tokenState{live: true}
	case revokeToken:
		return e.outcome == unknown || e.node == s.holder, tokenState{holder: s.holder}
	case enrol:
		if s.live && s.holder == "" {
			s.holder = e.node
		}
		return e.outcome == unknown || (e.outcome == acknowledged) == (s.holder == e.node), s
	default:
		uses, listed := e.uses[id]
		return listed == s.live && (!listed || uses == 0 && s.holder == "" || uses == 1 && s.holder != ""), s
	}
}

func newModel[S comparable](first S, step func(S, event) (bool, S), describe func(event) string) porcupine.Model {
	return porcupine.Model{
		Init:              func() any { return first },
		Step:              func(s, e, _ any) (bool, any) { return step(s.(S), e.(event)) },
		DescribeOperation: func(e, _ any) string { return describe(e.(event)) },
		DescribeState:     func(s any) string { return fmt.Sprintf("%+v", s) },
	}
}

func configModel() porcupine.Model {
	return newModel(configState{1, firstTimeout}, stepConfig, func(e event) string {
		return fmt.Sprintf("%s %s if_revision=%d: %s, revision %d", e.action, e.timeout, e.ifRevision, e.outcome, e.revision)
	})
}

func tokenModel(id string) porcupine.Model {
	return newModel(tokenState{}, func(s tokenState, e event) (bool, tokenState) { return stepToken(id, s, e) }, func(e event) string {
		if uses, listed := e.uses[id]; e.action == listTokens {
			return fmt.Sprintf("list: listed %t, %d uses", listed, uses)
		}
		return fmt.Sprintf("%s %s: %s", e.action, e.node, e.outcome)
	})
}

// objects splits a history. A list is a read of every token.
func objects(events []event) []object {
	var config, lists []porcupine.Operation
	tokens := map[string][]porcupine.Operation{}
	for _, e := range events {
		operation := porcupine.Operation{ClientId: e.client, Input: e, Call: int64(e.start), Return: int64(settled(e, events))}
		switch {
		case e.action == setConfig || e.action == getConfig:
			config = append(config, operation)
		case e.action == listTokens:
			lists = append(lists, operation)
		case e.token != "":
			tokens[e.token] = append(tokens[e.token], operation)
		}
	}
	all := []object{{"config", configModel(), config}}
	for _, id := range slices.Sorted(maps.Keys(tokens)) {
		all = append(all, object{"token-" + id, tokenModel(id), slices.Concat(tokens[id], lists)})
	}
	return all
}

// settled returns the time by which an event has had whatever effect it will have. For an unknown
// outcome that is never, so the checker may put it after all others, as if it had not happened.
// But each such event doubles the search, and a conditional write is dead once a later revision is seen.
func settled(e event, events []event) time.Duration {
	if e.outcome != unknown {
		return e.end
	}
	end := time.Duration(math.MaxInt64)
	for _, other := range events {
		if e.ifRevision != 0 && other.revision > e.ifRevision {
			end = min(end, max(e.end, other.end))
		}
	}
	return end
}
