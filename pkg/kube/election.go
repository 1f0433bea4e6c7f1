package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/internal/patience"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	electionPolicy = "eyewall.controller-manager-trial"
	policies       = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies/" + electionPolicy
	bindings       = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/" + electionPolicy
	// ElectionWindow is the shortest Window, which is that of a Lease with the default duration.
	ElectionWindow = 45 * time.Second
	// electionCall keeps a hung apiserver from holding up the node's reports. It grows for a slow one.
	electionCall = 3 * time.Second
)

// Election makes this host's controller manager the leader, since a standby looks healthy with any flags.
//
// Nobody writes the Lease but the candidates. An admission policy refuses the other hosts' writes,
// so the leader steps down as it would when cut off, and two never lead at once.
type Election struct {
	client *conn.Client
	// prefix begins the identity of this host's candidate, which is its hostname and a random ID.
	prefix string
	// restricted is true once the policy is in place, and tried once any of it may be.
	restricted, tried bool
	// first is the Lease as first seen. Until it changes, its holder may be a process that has ended.
	first *coordinationv1.LeaseSpec
	limit patience.Limit
}

// NewElection changes nothing yet. The endpoint's files lie beneath root.
func NewElection(root string, through *pb.Endpoint, hostname string) (*Election, error) {
	client, err := conn.New(through.GetUrl(), func() (conn.Credentials, error) { return endpointCredentials(root, through) })
	return &Election{client: client, prefix: hostname + "_"}, err
}

// Won reports whether this host's candidate leads, and shuts the others out until it does. Call it
// only once the candidate runs.
func (e *Election) Won(ctx context.Context) (won bool, err error) {
	err = e.limit.Do(ctx, electionCall, func(ctx context.Context) (err error) {
		won, err = e.won(ctx)
		return err
	})
	if _, late := errors.AsType[*patience.TimeoutError](err); late {
		err = fmt.Errorf("the apiserver, asked about the controller manager's Lease, %w", err)
	}
	return won, err
}

// Window is three times the duration of the Lease as Won first saw it, since a candidate waits for that to run out. The policy
// lapses after it, so a nodelet that dies here leaves the cluster without a controller manager for no longer.
func (e *Election) Window() time.Duration {
	if e == nil || e.first == nil || e.first.LeaseDurationSeconds == nil {
		return ElectionWindow
	}
	return max(ElectionWindow, 3*time.Duration(*e.first.LeaseDurationSeconds)*time.Second)
}

func (e *Election) won(ctx context.Context) (bool, error) {
	var lease coordinationv1.Lease
	err := e.client.Coordination.Get().Namespace(metav1.NamespaceSystem).Resource("leases").Name(bundle.ControllerManager).Do(ctx).Into(&lease)
	if err != nil {
		return false, fmt.Errorf("read the controller manager's Lease: %w", err)
	}
	if e.first == nil {
		e.first = &lease.Spec
	}
	holder := lease.Spec.HolderIdentity
	if holder != nil && strings.HasPrefix(*holder, e.prefix) && !lease.Spec.RenewTime.Equal(e.first.RenewTime) {
		return true, e.unrestrict(ctx)
	}
	if e.restricted {
		return false, nil
	}
	return false, e.restrict(ctx)
}

func (e *Election) restrict(ctx context.Context) error {
	meta := func(kind string) metav1.TypeMeta {
		return metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: kind}
	}
	admitted := []string{
		fmt.Sprintf(`request.namespace != %q`, metav1.NamespaceSystem),
		`object.spec.holderIdentity == ""`,
		fmt.Sprintf(`object.spec.holderIdentity.startsWith(%q)`, e.prefix),
		fmt.Sprintf(`timestamp(object.spec.renewTime) > timestamp(%q)`, time.Now().Add(e.Window()).UTC().Format(time.RFC3339)),
	}
	policy := &admissionv1.ValidatingAdmissionPolicy{
		TypeMeta: meta("ValidatingAdmissionPolicy"), ObjectMeta: metav1.ObjectMeta{Name: electionPolicy},
		Spec: admissionv1.ValidatingAdmissionPolicySpec{
			FailurePolicy: new(admissionv1.Ignore),
			MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{
				ResourceNames: []string{bundle.ControllerManager},
				RuleWithOperations: admissionv1.RuleWithOperations{
					Operations: []admissionv1.OperationType{admissionv1.Update},
					Rule: admissionv1.Rule{
						APIGroups: []string{coordinationv1.GroupName}, APIVersions: []string{"v1"}, Resources: []string{"leases"},
					},
				},
			}}},
			Validations: []admissionv1.Validation{{
				Expression: strings.Join(admitted, " || "),
				Message:    "Eyewall is trying a changed controller manager as the leader",
			}},
		},
	}
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{
		TypeMeta: meta("ValidatingAdmissionPolicyBinding"), ObjectMeta: metav1.ObjectMeta{Name: electionPolicy},
		Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: electionPolicy, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
		},
	}
	e.tried = true
	if err := errors.Join(e.apply(ctx, policies, policy), e.apply(ctx, bindings, binding)); err != nil {
		return fmt.Errorf("make the other controller managers stand by: %w", err)
	}
	e.restricted = true
	return nil
}

func (e *Election) apply(ctx context.Context, path string, object any) error {
	body, err := json.Marshal(object)
	if err != nil {
		return err
	}
	return e.client.Core.Patch(types.ApplyPatchType).AbsPath(path).Param("fieldManager", FieldManager).
		Param("force", "true").Body(body).Do(ctx).Error()
}

func (e *Election) unrestrict(ctx context.Context) error {
	if !e.tried {
		return nil
	}
	for _, path := range []string{bindings, policies} {
		if err := e.client.Core.Delete().AbsPath(path).Do(ctx).Error(); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("let the other controller managers stand again: %w", err)
		}
	}
	e.restricted, e.tried = false, false
	return nil
}

// Close lets every candidate stand again, even if ctx has ended. If that fails, the policy lapses by itself.
func (e *Election) Close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), electionCall)
	defer cancel()
	_ = e.unrestrict(ctx)
	e.client.Close()
}
