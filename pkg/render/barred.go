package render

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"k8s.io/apimachinery/pkg/runtime"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// barredName is no DNS label, so no user's addon can have it.
	barredName = "eyewall.removed-nodes"
	// namesPerRule keeps each expression far below CEL's limit of 100,000 characters.
	namesPerRule = 500
)

// BarKubelets renders the policy that denies every write by the kubelets of these removed nodes.
// Kubernetes cannot revoke their certificates, and with CSRs they could renew them for ever.
func BarKubelets(names []string) (*pb.Spec, error) {
	policy := &admissionv1.ValidatingAdmissionPolicy{
		TypeMeta:   typeMeta(admissionv1.SchemeGroupVersion, "ValidatingAdmissionPolicy"),
		ObjectMeta: metav1.ObjectMeta{Name: barredName},
		Spec: admissionv1.ValidatingAdmissionPolicySpec{
			MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{
				RuleWithOperations: admissionv1.RuleWithOperations{
					Operations: []admissionv1.OperationType{admissionv1.OperationAll},
					Rule:       admissionv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: []string{"*/*"}},
				},
			}}},
			MatchConditions: []admissionv1.MatchCondition{{Name: "kubelets", Expression: `request.userInfo.username.startsWith("system:node:")`}},
		},
	}
	for chunk := range slices.Chunk(names, namesPerRule) {
		var users []string
		for _, name := range chunk {
			users = append(users, strconv.Quote("system:node:"+name))
		}
		policy.Spec.Validations = append(policy.Spec.Validations, admissionv1.Validation{
			Expression: fmt.Sprintf("!(request.userInfo.username in [%s])", strings.Join(users, ",")),
			Message:    "this node was removed from the cluster; join it again first",
			Reason:     new(metav1.StatusReasonForbidden),
		})
	}
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{
		TypeMeta:   typeMeta(admissionv1.SchemeGroupVersion, "ValidatingAdmissionPolicyBinding"),
		ObjectMeta: metav1.ObjectMeta{Name: barredName},
		Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: barredName, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
		},
	}
	objects, err := objectsJSON([]runtime.Object{policy, binding})
	return &pb.Spec{Applier: &pb.Applier{Addons: []*pb.Addon{{Name: barredName, Objects: objects}}}}, err
}
