package dashboard

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/internal/describe"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// shownAwaited keeps the tiles in sight while a large wave is waited for.
const shownAwaited = 4

func operationsPage(v *visit) (any, error) {
	list, err := ask(v, "operations", v.written(), func(ctx context.Context, s *session) (*pb.ListOperationsResponse, error) {
		operations, err := s.client.Operations(ctx)
		slices.Reverse(operations)
		return &pb.ListOperationsResponse{Operations: operations}, err
	})
	if err != nil {
		return nil, err
	}
	// What one that has not ended waits for changes without a write, and the status has it.
	operations := slices.Clone(list.GetOperations())
	for _, fresh := range v.status().GetOperations() {
		if i := slices.IndexFunc(operations, func(op *pb.Operation) bool { return op.GetId() == fresh.GetId() }); i >= 0 {
			operations[i] = fresh
		}
	}
	return operations, nil
}

type operationView struct {
	*pb.Operation
	Badge  badge
	Phases []phase
	// Back says that it is being undone.
	Back bool
	// Hosts is nil unless the phase takes hosts in turn. Done and Changing are of Total.
	Hosts                 *hostMap
	Done, Changing, Total uint32
	Awaited               []*pb.Problem
	// Said is true if one of those is all that the operation says it waits for.
	MoreAwaited, Said bool
	// Actions are the words of the controls that it takes.
	Actions      []string
	AbortRefusal string
	Diff         *diff
}

type phase struct {
	Name string
	badge
	Current bool
}

func operationPage(v *visit) (any, error) {
	id, err := number(v.request.PathValue("id"))
	if err != nil {
		return nil, err
	}
	v.title = fmt.Sprint("Operation ", id)
	answer, err := ask(v, "course", v.snapshot, func(ctx context.Context, s *session) (*pb.GetCourseResponse, error) {
		return s.course(ctx, id)
	})
	if err != nil {
		return nil, err
	}
	op, course := answer.GetOperation(), answer.GetCourse()
	o := operationView{
		Operation: op, Badge: operationBadge(op.GetState()), Back: op.GetState() == pb.OperationState_OPERATION_STATE_REVERTING,
		AbortRefusal: course.GetAbortRefusal(), Diff: v.diffOfRevision(op.GetRevision()),
		Awaited: course.GetAwaited()[:min(len(course.GetAwaited()), shownAwaited)], MoreAwaited: len(course.GetAwaited()) > shownAwaited,
	}
	o.Said = slices.ContainsFunc(o.Awaited, func(p *pb.Problem) bool { return health.Describe(p) == op.GetWaitingFor() })
	for i, name := range course.GetPhases() {
		p := phase{Name: name, badge: phaseBadge(op, i-int(course.GetPhase())), Current: op.GetEndTime() == nil && i == int(course.GetPhase())}
		if p.Current {
			p.badge = v.now(p.badge)
		}
		o.Phases = append(o.Phases, p)
	}
	if op.GetEndTime() == nil {
		o.Badge = v.now(o.Badge)
	}
	for _, control := range course.GetControls() {
		o.Actions = append(o.Actions, describe.Word(control))
	}
	o.Done, o.Changing = uint32(len(course.GetDone()))+course.GetDoneUnnamed(), uint32(len(course.GetChanging()))
	if o.Total = o.Done + o.Changing + uint32(len(course.GetPending())); o.Total > 0 {
		o.Hosts = new(v.wave(op, course))
	}
	return o, nil
}

// phaseBadge takes the phase's distance from the one that the operation is in.
func phaseBadge(op *pb.Operation, ahead int) badge {
	state := op.GetState()
	back := state == pb.OperationState_OPERATION_STATE_REVERTING || state == pb.OperationState_OPERATION_STATE_REVERTED
	switch {
	case ahead < 0, state == pb.OperationState_OPERATION_STATE_SUCCEEDED:
		return badge{good, "Done"}
	case ahead == 0:
		return operationBadge(state)
	case back || op.GetEndTime() != nil:
		// An operation that has come back does not record how far it had got.
		return badge{idle, "Not in effect"}
	}
	return badge{idle, "To come"}
}

// wave draws the hosts by their place in the phase.
func (v *visit) wave(op *pb.Operation, course *pb.Course) hostMap {
	done, changing, pending := badge{good, "Done"}, badge{busy, "Changing"}, badge{idle, "To come"}
	if op.GetState() == pb.OperationState_OPERATION_STATE_REVERTING {
		done, changing, pending = badge{good, "As before"}, badge{undone, "Going back"}, badge{warning, "Still changed"}
	}
	failing, unhealthy, away := badge{bad, "Failing"}, badge{bad, "Unhealthy"}, badge{absent, "Absent"}
	legend := []badge{done, changing, failing, pending, unhealthy, away}
	in := func(names []string, n *pb.Node) bool {
		_, found := slices.BinarySearch(names, n.GetName())
		return found
	}
	version, _ := proto.Marshal(course)
	return v.hostMap(op.GetState().String()+string(version), legend, func(n *pb.Node) (badge, bool) {
		switch {
		case in(course.GetChanging(), n):
			blamed := op.GetState() == pb.OperationState_OPERATION_STATE_PAUSED &&
				strings.Contains(op.GetFailure().GetMessage(), " on "+n.GetName()+":")
			if blamed {
				return failing, true
			}
			return changing, true
		case !in(course.GetDone(), n) && !in(course.GetPending(), n):
			return badge{}, false
		case !n.GetConnected():
			return away, true
		case in(course.GetDone(), n) && n.GetApplied() && !n.GetHealthy():
			// Its gate is behind it, and it may well have been the change that broke it since.
			return unhealthy, true
		case in(course.GetDone(), n):
			return done, true
		}
		return pending, true
	})
}

// diffOfRevision returns nil if there is no revision, or it or its base is kept no more.
func (v *visit) diffOfRevision(revision uint32) *diff {
	if revision == 0 {
		return nil
	}
	// Neither a revision's base nor its diff ever changes.
	history, err := ask(v, "base", revision, readHistory)
	i := slices.IndexFunc(history.GetRevisions(), func(r *pb.Revision) bool { return r.GetNumber() == revision })
	if err != nil || i < 0 || history.GetRevisions()[i].GetBase() == 0 {
		return nil
	}
	if d := v.diff(history.GetRevisions()[i].GetBase(), revision); d.Error == "" {
		return d
	}
	return nil
}
