package dashboard

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/eyewall-k8s/eyewall/pkg/cli/ctl/internal/verdict"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// planLife is time enough to read a plan, and too little for a forgotten tab to act on a cluster that has moved on.
	planLife  = 10 * time.Minute
	keptPlans = 64
	// actWait is what ctl gives a change to be planned or accepted.
	actWait = 2 * time.Minute
)

// plan is what an action would do. Nothing acts but a plan that was made here, and it is not changed once it is kept.
type plan struct {
	// ID is also the request ID of its write, so a second click does nothing more.
	ID, Title string
	// Back is where Cancel leads, beneath the cluster's path.
	Back     string
	Fields   []field
	Sections []section
	// Grave says that it restarts or evicts something.
	Grave bool
	// Refusal says why it cannot be carried out, or what came of a try.
	Refusal, Command string

	words   []string
	cluster string
	made    time.Time
	// client is the one that it was planned with. Another may be of another cluster.
	client *client.Client
	deed   func(context.Context, *client.Client) (*pb.Operation, error)
}

// Possible reports whether there is something to confirm.
func (p *plan) Possible() bool { return p.deed != nil }

type plans struct {
	mu   sync.Mutex
	kept []*plan
}

// keep replaces the plan with the same ID.
func (all *plans) keep(p *plan) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.kept = append(slices.DeleteFunc(all.kept, func(old *plan) bool { return old.ID == p.ID }), p)
	all.kept = slices.Delete(all.kept, 0, max(0, len(all.kept)-keptPlans))
}

func (all *plans) find(v *visit) (*plan, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, p := range all.kept {
		// By the wall clock, which goes on while a laptop sleeps.
		if p.ID == v.request.PathValue("plan") && p.cluster == v.cluster.Name && time.Now().Round(0).Sub(p.made) < planLife {
			return p, nil
		}
	}
	return nil, notFound(fmt.Sprintf("A plan is kept for %.0f minutes, and this one is gone. Begin again.", planLife.Minutes()))
}

func planPage(v *visit) (any, error) {
	p, err := v.server.plans.find(v)
	if err == nil {
		v.title = p.Title
	}
	return p, err
}

// acting answers a form. act returns the page to go on to.
func (s *Server) acting(act func(context.Context, *visit) (string, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v, err := s.begin(r)
		defer v.end()
		var next string
		if err == nil {
			v.awaitFirstNews()
			ctx, cancel := context.WithTimeout(r.Context(), actWait)
			defer cancel()
			switch v.snapshot = v.feedOf(v.cluster).latest.Get().at(time.Now()); {
			case !v.live():
				err = status.Error(codes.Unavailable, "nothing was done, since the cluster does not answer now; go back, and try again once it does")
			case !v.operates():
				err = status.Error(codes.PermissionDenied, "nothing was done, since that needs the role operator or admin; "+
					"an admin issues such credentials with `ctl access create NAME --role operator`")
			default:
				next, err = act(ctx, v)
			}
		}
		if err != nil {
			refusal := v.render(view{build: func(*visit) (any, error) { return nil, err }})
			refusal.Streams = false
			s.write(w, refusal)
			return
		}
		http.Redirect(w, r, v.path(next), http.StatusSeeOther)
	}
}

func (s *Server) makePlan(ctx context.Context, v *visit) (string, error) {
	fill := actions()[v.request.PostFormValue("action")]
	if fill == nil {
		return "", notFound("There is no such action.")
	}
	session := v.snapshot.session
	p := &plan{ID: rand.Text(), cluster: v.cluster.Name, client: session.client}
	if err := fill(ctx, session, v.request.PostForm, p); p.Title == "" {
		return "", err
	} else if err != nil {
		p.Refusal, p.deed = sentence(session.scrub.text(status.Convert(err).Message())), nil
	}
	p.Command, p.made = v.command(p.words...), time.Now().Round(0)
	s.plans.keep(p)
	return "/plans/" + p.ID, nil
}

func (s *Server) carryOut(ctx context.Context, v *visit) (string, error) {
	p, err := s.plans.find(v)
	if err != nil {
		return "", err
	}
	session, here := v.snapshot.session, "/plans/"+p.ID
	if !p.Possible() {
		return here, nil
	}
	var op *pb.Operation
	if err = errors.New("the credentials have changed since this was planned, so nothing was done; begin again"); p.client == session.client {
		op, err = p.deed(ctx, session.client)
	}
	switch {
	case err == nil && op == nil:
		return p.Back, nil
	case err == nil:
		return fmt.Sprint("/operations/", op.GetId()), nil
	}
	tried := *p
	if tried.Refusal = sentence(session.scrub.text(status.Convert(err).Message())); verdict.Unanswered(err) {
		tried.Refusal += " It may have been accepted all the same. Confirming again is safe, and does it once."
	} else {
		tried.deed = nil
	}
	s.plans.keep(&tried)
	return here, nil
}
