package dashboard

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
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
	// Operation is the one that it began or steered. It is 0 until that is known to have happened.
	Operation uint32

	// basis is what must be the same when it is planned again, as it is confirmed. It is empty if the cluster sees to that.
	basis   string
	form    url.Values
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
	// acting is held while one is carried out, so that the second click of two finds what the first has done.
	acting sync.Mutex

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
			// A browser drops its request at a second click, and by then the write may be on its way.
			ctx, cancel := context.WithTimeout(s.feeds.ctx, actWait)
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
	_ = v.request.ParseForm() // One that is not whole names no action, or lacks what that needs.
	p, err := v.plan(ctx, rand.Text(), v.request.PostForm)
	if err != nil {
		return "", err
	}
	s.plans.keep(p)
	return "/plans/" + p.ID, nil
}

// plan fails only for a form that is none of ours. What the cluster refuses is a plan with nothing to confirm.
func (v *visit) plan(ctx context.Context, id string, form url.Values) (*plan, error) {
	fill, session := actions()[form.Get("action")], v.snapshot.session
	if fill == nil {
		return nil, notFound("There is no such action.")
	}
	p := &plan{ID: id, form: form, cluster: v.cluster.Name, client: session.client}
	if err := fill(ctx, session, form, p); p.Title == "" {
		return nil, err
	} else if err != nil {
		p.Refusal, p.deed = sentence(session.scrub.text(status.Convert(err).Message())), nil
	}
	p.Command, p.made = v.command(p.words...), time.Now().Round(0)
	return p, nil
}

func (s *Server) carryOut(ctx context.Context, v *visit) (string, error) {
	s.plans.acting.Lock()
	defer s.plans.acting.Unlock()
	p, err := s.plans.find(v)
	if err != nil {
		return "", err
	}
	if p.Possible() {
		p = v.try(ctx, *p)
		s.plans.keep(p)
	}
	if p.Operation != 0 {
		return fmt.Sprint("/operations/", p.Operation), nil
	}
	return "/plans/" + p.ID, nil
}

// try returns the plan as it stands afterwards.
func (v *visit) try(ctx context.Context, p plan) *plan {
	session := v.snapshot.session
	if p.client != session.client {
		p.Refusal, p.deed = "The credentials have changed since this was planned. Begin again.", nil
		return &p
	}
	if p.basis != "" {
		if fresh, _ := v.plan(ctx, p.ID, p.form); !fresh.Possible() {
			return fresh
		} else if fresh.basis != p.basis {
			fresh.Refusal = "The cluster has changed since you read the plan, so nothing was done. This is the plan now."
			return fresh
		}
	}
	switch op, err := p.deed(ctx, session.client); {
	case err == nil && op == nil:
		p.Refusal, p.deed = "The cluster had all of this already.", nil
	case err == nil:
		p.Refusal, p.deed, p.Operation = "", nil, op.GetId()
	case verdict.Unanswered(err) || status.Code(err) == codes.Canceled:
		// If it was accepted, a new plan would be refused or differ, so the next try goes straight to the write.
		p.Refusal, p.basis = sentence(session.scrub.text(status.Convert(err).Message()))+
			" It may have been accepted all the same. Confirming again is safe, and does it once.", ""
	default:
		p.Refusal, p.deed = sentence(session.scrub.text(status.Convert(err).Message())), nil
	}
	return &p
}
