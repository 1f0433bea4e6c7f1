package nodelet

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestARestEndsWhenThereIsNews(t *testing.T) {
	const rest = 10 * time.Second
	for name, test := range map[string]struct {
		due    time.Duration
		wellAt []time.Duration
		want   time.Duration
	}{
		"nothing is awaited":           {want: rest},
		"a probation ends":             {due: podProbation, wellAt: []time.Duration{time.Hour}, want: podProbation},
		"one of two containers passes": {due: podProbation, wellAt: []time.Duration{time.Hour, time.Second}, want: time.Second},
		"a container never does":       {wellAt: []time.Duration{time.Hour}, want: rest},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began, due := time.Now(), time.Time{}
				if test.due > 0 {
					due = began.Add(test.due)
				}
				var probes []func(context.Context) error
				for _, at := range test.wellAt {
					probes = append(probes, func(context.Context) error {
						if time.Since(began) < at {
							return errors.New("not ready")
						}
						return nil
					})
				}
				ctx, cancel := context.WithTimeout(t.Context(), rest)
				defer cancel()
				resting, done := untilNews(ctx, due, probes)
				<-resting.Done()
				done()
				if took := time.Since(began); took != test.want {
					t.Errorf("the rest took %s, want %s", took, test.want)
				}
			})
		})
	}
}

func TestOnlyAContainerThatWasNeverWellIsAskedBetweenLooks(t *testing.T) {
	var status atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(int(status.Load())) }))
	defer server.Close()
	all := watchers{}
	defer all.close()
	for i, look := range []struct {
		container string
		status    int32
		asked     int
	}{
		{"first", http.StatusInternalServerError, 1},
		{"first", http.StatusOK, 0},
		// One that falters may be overloaded.
		{"first", http.StatusInternalServerError, 0},
		{"second", http.StatusInternalServerError, 1},
	} {
		status.Store(look.status)
		_ = all.of(bundle.APIServer, look.container).ask(t.Context(), "", &pb.Endpoint{Url: server.URL})
		if asked := len(all.unanswered("")); asked != look.asked {
			t.Errorf("after look %d, %d are asked, want %d", i, asked, look.asked)
		}
	}
	if all.close(); len(all.unanswered("")) > 0 {
		t.Error("a pod of the last bundle is still asked")
	}
}

func TestATrialSaysWhenItsFirstProbationEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		judge := &trial{subjects: map[string]*subject{bundle.Kubelet: {}, bundle.APIServer: {}}}
		began := time.Now()
		for i, look := range []struct {
			at, due time.Duration
			api     process
		}{
			{0, podProbation, up(bundle.APIServer, 0)},
			{time.Second, longProbation, exited(bundle.APIServer, 0)},
			{2 * time.Second, 2*time.Second + podProbation, up(bundle.APIServer, 1)},
			{2*time.Second + podProbation, longProbation, up(bundle.APIServer, 1)},
		} {
			time.Sleep(time.Until(began.Add(look.at)))
			if got := judge.review(t.Context(), []process{up(bundle.Kubelet, 0), look.api}, nil); got.due.Sub(began) != look.due {
				t.Errorf("look %d is due after %s, want %s", i, got.due.Sub(began), look.due)
			}
		}
		time.Sleep(time.Until(began.Add(longProbation)))
		if got := judge.review(t.Context(), []process{up(bundle.Kubelet, 0), up(bundle.APIServer, 1)}, nil); got.pending || !got.due.IsZero() {
			t.Errorf("when it was due, the trial stood as %+v", got)
		}
	})
}
