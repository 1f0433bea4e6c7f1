package api

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/internal/format"
	"github.com/eyewall-k8s/eyewall/pkg/operation"
	"github.com/eyewall-k8s/eyewall/pkg/plan"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// rotateAllFormat is the first format of the state that has the operation.
const rotateAllFormat = 7

type rotationService struct {
	pb.UnsafeRotationServiceServer
	cluster *clusterService
}

func (r *rotationService) RotateAll(ctx context.Context, request *pb.RotateAllRequest) (*pb.RotateAllResponse, error) {
	c, call := r.cluster, callOf(ctx)
	c.removing.Lock()
	defer c.removing.Unlock()
	c.rotating.Lock()
	defer c.rotating.Unlock()
	receipt := call.receiptKey(request.GetRequestId())
	if id, done := c.Store.State().Receipt(receipt); done {
		return &pb.RotateAllResponse{Operation: applied(call, id).GetOperation()}, nil
	}
	if id := request.GetResumes(); id != 0 && id != c.Store.State().RotatingAll().GetId() {
		ended, err := c.GetOperation(ctx, &pb.GetOperationRequest{Id: id})
		return &pb.RotateAllResponse{Operation: ended.GetOperation()}, err
	}
	rotation, staying, err := c.planRotateAll(ctx, request)
	if err != nil {
		return nil, err
	}
	response := &pb.RotateAllResponse{Plan: rotation.Plan, Controllers: staying}
	if request.GetValidateOnly() {
		if c.Store.State().GetAdoption() != nil && rotation.Plan.GetUnderWay() == 0 {
			response.Plan.Consequences = slices.Concat(response.Plan.Consequences, legacyTokens(ctx), c.foreignTokens(ctx))
		}
		return response, nil
	}
	switch s, resumes := c.Store.State(), rotation.Plan.GetUnderWay() != 0; {
	case resumes && desired.SignedBy(s, desired.Newest(s, state.EyewallCA), callerChain(ctx)):
		// A controller renews its own admin.yaml, with no call.
		err = c.noteRenewed(ctx)
	case !resumes && (len(request.GetKeyHash()) == 0 || !bytes.Equal(request.GetKeyHash(), callerChain(ctx).Key())):
		err = refusal.InvalidField("key_hash", "nothing was changed, since key_hash is not that of the key with which the call was made; "+
			"repeat the command, or from a program renew the credentials with a new key and connect with that")
	}
	if err != nil {
		return nil, err
	}
	rotation.Command.ReceiptKey = receipt
	id, err := call.write(ctx, rotation.Command)
	if err != nil {
		return nil, err
	}
	c.Log.Info("accepted a rotation of every key", "operation", id, "caller", call.caller)
	response.Operation = applied(call, id).GetOperation()
	return response, nil
}

// planRotateAll also returns the controllers that stay.
func (c *clusterService) planRotateAll(ctx context.Context, request *pb.RotateAllRequest) (*plan.Rotation, []string, error) {
	s, caller := c.Store.State(), callOf(ctx).caller
	if s.GetFormat() < rotateAllFormat {
		return nil, nil, format.Refuse("rotating every key", rotateAllFormat, s.GetFormat())
	}
	under := s.RotatingAll()
	compromised, news, err := resolveCompromised(s, request.GetCompromised())
	if err != nil {
		return nil, nil, err
	}
	leaked := len(compromised) > 0
	choices := &storage.RotateAll_Choices{
		KeepOld: request.GetKeepOld(), Overlap: request.GetOverlap(), Force: request.GetForce(), Urgent: request.GetUrgent() || leaked,
	}
	switch {
	case choices.GetOverlap().AsDuration() < 0:
		return nil, nil, refusal.InvalidField("overlap", "an overlap cannot be negative")
	case choices.GetKeepOld().AsDuration() < 0:
		return nil, nil, refusal.InvalidField("keep_old", "an overlap cannot be negative")
	case choices.GetKeepOld().AsDuration() > 0 && leaked:
		return nil, nil, refusal.InvalidField("keep_old", "an authority that has leaked cannot be kept; leave out --keep-old")
	case under != nil && !news:
		return &plan.Rotation{Plan: plan.ResumeAll(s, under, choices), Command: &storage.Command{
			Audit: fmt.Sprintf("go on with operation %d", under.GetId()),
			Action: &storage.Command_StepRotateAll{StepRotateAll: &storage.StepRotateAll{
				Id: under.GetId(), Step: &storage.StepRotateAll_Resume{Resume: choices},
			}},
		}}, plan.Staying(s), nil
	}

	holder := &storage.Holder{Name: caller.Name, Id: caller.ID, KeyHash: request.GetKeyHash()}
	start := &storage.StartOperation{Operation: operation.RotateAll(compromised, choices, holder)}
	if leaked {
		return c.planAnswer(ctx, start, holder, request.GetControllers())
	}
	// The rotation that it will join has renewed the caller already.
	if s.Rotating(state.EyewallCA) != nil {
		start.Operation.RotateAll.Awaited = nil
	}
	described, err := plan.RotateAll(s, c.Resolver, start.GetOperation(), time.Now())
	return &plan.Rotation{Plan: described, Command: &storage.Command{
		Audit: start.GetOperation().GetSummary(), Action: &storage.Command_StartOperation{StartOperation: start},
	}}, plan.Staying(s), err
}

// noteRenewed lets the old eyewall CA go, if it was kept for the caller's credentials.
func (c *clusterService) noteRenewed(ctx context.Context) error {
	s, call := c.Store.State(), callOf(ctx)
	if s.AwaitedHolder(s.Rotating(state.EyewallCA)).GetId() != call.caller.ID {
		return nil
	}
	_, err := call.write(ctx, &storage.Command{Action: &storage.Command_StepRotateAll{StepRotateAll: &storage.StepRotateAll{
		Id: s.RotatingAll().GetId(), Step: &storage.StepRotateAll_Renewed_{Renewed: &storage.StepRotateAll_Renewed{}},
	}}})
	return err
}

// The prefixes of the names of what is compromised.
const (
	nodePrefix   = "node/"
	accessPrefix = "access/"
)

// resolveCompromised returns all that is known to be in other hands, with prefixes and sorted, and whether the operation under way, if
// there is one, has yet to hear of any.
func resolveCompromised(s state.State, names []string) (all []string, news bool, err error) {
	if len(names) > maxNamed {
		return nil, false, refusal.InvalidField("compromised", "name %d at most, and remove the other nodes first", maxNamed)
	}
	known := s.RotatingAll().GetRotateAll().GetCompromised()
	all, news = slices.Clone(known), len(s.GetLeakedBy()) > 0
	for _, name := range s.GetLeakedBy() {
		all = append(all, nodePrefix+name)
	}
	for _, name := range names {
		found, err := findCompromised(s, name, known)
		if err != nil {
			return nil, false, err
		}
		all, news = append(all, found), news || !slices.Contains(known, found)
	}
	slices.Sort(all)
	return slices.Compact(all), news, nil
}

// findCompromised takes the names that are known already too, since their records are gone.
func findCompromised(s state.State, name string, known []string) (string, error) {
	var found []string
	asNode, asAccess := nodeName(strings.TrimPrefix(name, nodePrefix)), strings.TrimPrefix(name, accessPrefix)
	if s.Node(asNode) != nil || wasNode(s, asNode) || slices.Contains(known, nodePrefix+asNode) {
		found = append(found, nodePrefix+asNode)
	}
	if s.GetAccess()[asAccess] != nil || slices.Contains(known, accessPrefix+asAccess) {
		found = append(found, accessPrefix+asAccess)
	}
	switch len(found) {
	case 0:
		return "", refusal.NotFound.Errorf("no node and no credentials have the name %.80q; `ctl node list` and `ctl access list` show them. "+
			"For credentials that are revoked already, a backup or secrets.yaml, name %s", name, desired.AdminName)
	case 1:
		return found[0], nil
	}
	return "", refusal.InvalidField("compromised", "both a node and credentials have that name; say %s or %s", found[0], found[1])
}

func wasNode(s state.State, name string) bool {
	for _, removed := range s.AllRemovedNodes() {
		if removed.GetName() == name {
			return true
		}
	}
	return false
}
