package health_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

func TestAFleetReconnectsInTurn(t *testing.T) {
	s := state.State{State: &storage.State{Nodes: map[string]*storage.Node{}}}
	for i := range 5000 {
		s.Nodes[fmt.Sprint(i)] = &storage.Node{}
	}
	for name, c := range map[string]struct {
		node *storage.Node
		want time.Duration
	}{
		"a controller":              {&storage.Node{Subnet: 4000, Controller: &storage.Controller{}}, 0},
		"a worker":                  {&storage.Node{Subnet: 4000}, 4 * time.Second},
		"a worker after much churn": {&storage.Node{Subnet: 61000}, time.Second},
	} {
		if got := health.ReconnectDelay(s, c.node); got != c.want {
			t.Errorf("%s waits %s, want %s", name, got, c.want)
		}
	}
}
