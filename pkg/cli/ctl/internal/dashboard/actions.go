package dashboard

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/internal/describe"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// An action fills in a plan: its title first, so that a refusal has one too. Unless it sets the plan's deed, there is nothing to confirm.
type action func(ctx context.Context, s *session, form url.Values, p *plan) error

func actions() map[string]action {
	return map[string]action{
		"pause": controlling(pb.Control_CONTROL_PAUSE), "resume": controlling(pb.Control_CONTROL_RESUME),
		"abort": controlling(pb.Control_CONTROL_ABORT), "rollback": planRollback, "drain": planDrain, "reboot": planReboot,
	}
}

func controlling(control pb.Control) action {
	return func(ctx context.Context, s *session, form url.Values, p *plan) error {
		id, err := number(form.Get("operation"))
		if err != nil {
			return err
		}
		p.Title, p.Back = fmt.Sprintf("%s operation %d", capital(describe.Word(control)), id), fmt.Sprint("/operations/", id)
		p.words = []string{"operation", describe.Word(control), fmt.Sprint(id)}
		answer, err := s.course(ctx, id)
		if err != nil {
			return err
		}
		s.scrub.message(answer)
		op, course := answer.GetOperation(), answer.GetCourse()
		if !slices.Contains(course.GetControls(), control) {
			if control == pb.Control_CONTROL_ABORT && course.GetAbortRefusal() != "" {
				return errors.New(course.GetAbortRefusal())
			}
			return fmt.Errorf("operation %d is %s now, so there is nothing to %s", id, describe.Word(op.GetState()), describe.Word(control))
		}
		p.Sections, p.Grave = describeControl(control, op, course), control == pb.Control_CONTROL_ABORT
		if control == pb.Control_CONTROL_RESUME {
			// It must not go on past a failure that came later. To stop is as right afterwards as before.
			p.basis = "failure: " + op.GetFailure().GetMessage()
		}
		p.deed = func(ctx context.Context, c *client.Client) (*pb.Operation, error) {
			response, err := c.ControlOperation(ctx, &pb.ControlOperationRequest{RequestId: p.ID, Id: id, Control: control})
			return response.GetOperation(), err
		}
		return nil
	}
}

func describeControl(control pb.Control, op *pb.Operation, course *pb.Course) []section {
	stands := section{Title: "Where it stands", Lines: []string{
		op.GetSummary(), fmt.Sprintf("%s, in the phase %q", describe.Word(op.GetState()), op.GetPhase()),
	}}
	if op.GetFailure() != nil {
		stands.Lines = append(stands.Lines, "it has failed: "+op.GetFailure().GetMessage())
	}
	for _, hosts := range []struct {
		title string
		names []string
	}{{"done", course.GetDone()}, {"changing", course.GetChanging()}, {"to come", course.GetPending()}} {
		if len(hosts.names) > 0 {
			stands.Lines = append(stands.Lines, hosts.title+": "+strings.Join(describe.Cut(hosts.names, namedTiles/2), ", "))
		}
	}
	follows := map[pb.Control][]string{
		pb.Control_CONTROL_PAUSE:  {"no further host changes until it is resumed", "those that are changing finish, or fail and are reverted"},
		pb.Control_CONTROL_RESUME: {"it goes on with the next hosts, through the same gates"},
		pb.Control_CONTROL_ABORT:  {"aborting it " + describe.Abort(op)},
	}[control]
	if control == pb.Control_CONTROL_ABORT && op.GetRevision() != 0 {
		follows = append(follows, fmt.Sprintf("revision %d is undone, and any change that is queued behind it is cancelled", op.GetRevision()))
	}
	return []section{stands, {Title: "What follows", Lines: follows}}
}

func planRollback(ctx context.Context, s *session, form url.Values, p *plan) error {
	revision, err := number(form.Get("revision"))
	if err != nil {
		return err
	}
	p.Title, p.Back, p.words = fmt.Sprint("Roll back to revision ", revision), "/history", []string{"rollback", fmt.Sprint(revision)}
	change := &pb.Change{Kind: &pb.Change_Rollback{Rollback: &pb.Rollback{Revision: revision}}}
	response, err := s.client.PlanChange(ctx, &pb.PlanChangeRequest{Change: change})
	if err != nil {
		return err
	}
	planned := response.GetPlan()
	if len(planned.GetFields()) == 0 {
		return fmt.Errorf("the current revision, %d, is the same as revision %d", planned.GetBaseRevision(), revision)
	}
	// An operator's plan shows what is inside files and objects, and a secret there can only be guessed at.
	hidden := false
	for _, f := range planned.GetFields() {
		if strings.HasPrefix(f.GetOld(), "(") || strings.HasPrefix(f.GetNew(), "(") || f.GetPath() == "release.renderer" {
			hidden, f.Diff = hidden || len(f.GetDiff()) > 0, nil
		}
	}
	for _, object := range planned.GetObjects() {
		hidden, object.Diff = hidden || len(object.GetDiff()) > 0, nil
	}
	s.scrub.message(planned)
	var text strings.Builder
	describe.Plan(&text, planned)
	describe.Section(&text, "Warnings", planned.GetWarnings())
	if hidden {
		describe.Section(&text, "Not shown", []string{"what changes inside files and objects; the command below shows that too"})
	}
	// The first section has the fields.
	p.Fields, p.Sections, p.Grave = fieldsOf(planned.GetFields()), sections(text.String())[1:], planned.GetDisruptive()
	if len(planned.GetDryRun().GetRefused())+len(planned.GetUpgradeCheck().GetBlockers()) > 0 {
		return fmt.Errorf("the cluster would refuse revision %d, for the reasons in the plan", revision)
	}
	p.deed = func(ctx context.Context, c *client.Client) (*pb.Operation, error) {
		// If another change has come between, this is no longer the plan.
		response, err := c.ApplyChange(ctx, &pb.ApplyChangeRequest{RequestId: p.ID, Change: change, IfRevision: planned.GetBaseRevision()})
		return response.GetOperation(), err
	}
	return nil
}

type maintenanceResponse interface {
	GetPlan() *pb.MaintenancePlan
	GetOperation() *pb.Operation
}

// A maintenanceCall asks for the plan if it has no request ID, and else starts the operation.
type maintenanceCall func(ctx context.Context, c pb.MaintenanceServiceClient, node, requestID string) (maintenanceResponse, error)

func planDrain(ctx context.Context, s *session, form url.Values, p *plan) error {
	return planMaintenance(ctx, s, "drain", form.Get("node"), p,
		func(ctx context.Context, c pb.MaintenanceServiceClient, node, id string) (maintenanceResponse, error) {
			return c.DrainNode(ctx, &pb.DrainNodeRequest{RequestId: id, Name: node, ValidateOnly: id == ""})
		})
}

func planReboot(ctx context.Context, s *session, form url.Values, p *plan) error {
	return planMaintenance(ctx, s, "reboot", form.Get("node"), p,
		func(ctx context.Context, c pb.MaintenanceServiceClient, node, id string) (maintenanceResponse, error) {
			return c.RebootNodes(ctx, &pb.RebootNodesRequest{RequestId: id, Names: []string{node}, ValidateOnly: id == ""})
		})
}

func planMaintenance(ctx context.Context, s *session, verb, node string, p *plan, call maintenanceCall) error {
	p.Title, p.Back, p.words, p.Grave = capital(verb)+" "+s.scrub.text(node), "/nodes/"+pathSegment(node), []string{"node", verb, node}, true
	response, err := call(ctx, s.client.Maintenance(), node, "")
	if err != nil {
		return err
	}
	var text strings.Builder
	planned := response.GetPlan()
	describe.Maintenance(&text, planned)
	// The first line is the title again.
	p.Sections = sections(s.scrub.text(text.String()))[1:]
	// Pods that come back by themselves come and go all the time, and are no reason to ask again.
	p.basis = fmt.Sprint("plan: ", planned.GetCommand(), planned.GetConsequences(), planned.GetEvictions().GetUnmanaged(),
		planned.GetEvictions().GetWithEmptyDir())
	p.deed = func(ctx context.Context, c *client.Client) (*pb.Operation, error) {
		response, err := call(ctx, c.Maintenance(), node, p.ID)
		return response.GetOperation(), err
	}
	return nil
}

// section is a part of a plan.
type section struct {
	Title string
	Lines []string
}

// sections takes a plan as ctl prints it, so that both use the same words.
func sections(text string) (all []section) {
	for line := range strings.Lines(text) {
		line = strings.TrimSuffix(line, "\n")
		if item, indented := strings.CutPrefix(line, "  "); indented && len(all) > 0 {
			all[len(all)-1].Lines = append(all[len(all)-1].Lines, item)
		} else {
			all = append(all, section{Title: strings.TrimSuffix(line, ":")})
		}
	}
	return all
}
