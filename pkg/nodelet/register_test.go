package nodelet

import (
	"errors"
	"slices"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestAKubeletIsRestartedOnlyForANodeThatStaysMissing(t *testing.T) {
	results := map[rune]error{'-': apierrors.NewNotFound(schema.GroupResource{Resource: "nodes"}, "w1"), '?': errors.New("no answer")}
	// Each mark is a look, ten seconds after the last. At an r, the kubelet has just started for other reasons.
	for looks, want := range map[string][]int{
		"++++++++++":             nil,
		"+--+++--++":             {2, 7},
		"+-+-?-?-??":             nil,
		"+-r-++++++":             {3},
		"------++++":             nil,
		"-------+++":             {6},
		"+---------------------": {2, 14},
	} {
		var missing absence
		var restarts []int
		started := -100
		for i, look := range looks {
			if look == 'r' {
				started, look = i, '-'
			}
			const step = 10 * time.Second
			if missing.due(results[look], time.Duration(i-started)*step, time.Unix(0, 0).Add(time.Duration(i)*step)) {
				missing.restarts++
				started, restarts = i, append(restarts, i)
			}
		}
		if !slices.Equal(restarts, want) {
			t.Errorf("%s: restarts at %v, want %v", looks, restarts, want)
		}
	}
}
