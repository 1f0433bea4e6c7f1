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

// On a full disk the Node's UID is never recorded, so every pass of the reconcile loop asks again.
func TestThePodNetworkIsRestartedOnceForEachNode(t *testing.T) {
	var r renewal
	for i, pass := range []struct {
		uid       string
		later     bool
		result    error
		restarts  bool
		wantError bool
	}{
		{uid: "a", restarts: true},
		{uid: "a"},
		{uid: "a", later: true},
		{uid: "b", result: errors.New("no runtime"), restarts: true, wantError: true},
		{uid: "b", wantError: true},
		{uid: "b", later: true, restarts: true},
		{uid: "b"},
	} {
		if pass.later {
			r.tried = r.tried.Add(-2 * renewalRetry)
		}
		restarted := false
		err := r.ensure(pass.uid, func() error {
			restarted = true
			return pass.result
		})
		if restarted != pass.restarts || (err != nil) != pass.wantError {
			t.Errorf("pass %d: restarted is %t, with the error %v", i, restarted, err)
		}
	}
}
