package leader

import (
	"fmt"
	"slices"
	"testing"

	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
)

func TestEveryBatchWakesThoseWhoseBundleChangedAndCountsTheCrowd(t *testing.T) {
	r, s := tc.Found(tc.Config("network: {provider: none}"), 2)
	term := NewTerm(Options{Resolver: r})
	var all []*Session
	for i := range 2*wakeBatch + 10 {
		all = append(all, term.Connect(s.Node(fmt.Sprint("w", 1+i%2)), nil))
	}
	expect := func(event string, want int) {
		term.wakeChanged(s, slices.Clone(all))
		woken := 0
		for _, session := range all {
			select {
			case <-session.Woken():
				woken++
			default:
			}
		}
		if crowd := int(term.crowd.Load()); woken != want || crowd != want {
			t.Errorf("%s woke %d, in a crowd of %d, want %d", event, woken, crowd, want)
		}
	}
	expect("the first write", len(all))
	expect("a write that changes nothing", 0)
	s = tc.Apply(s, tc.Remove("w2"))
	expect("a removal", len(all)/2)
}
