package integration

import (
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/eyewall-k8s/eyewall/test/loopback"
)

const system = metav1.NamespaceSystem

// kube is a cluster whose one controller really runs its static pods.
type kube struct {
	*loopback.Cluster
	controller *loopback.Host
	kubelet    *loopback.Kubelet
	config     *rest.Config
	admin      *kubernetes.Clientset
	dynamic    *dynamic.DynamicClient
}

// starting lets two control planes start at a time. A start takes all the processor that it can get,
// and on a busy machine five at once all miss the deadline that each would have met in its turn.
var starting = make(chan struct{}, 2)

// startKubernetes runs the named static pods, or all four, and returns once the addons are applied.
func startKubernetes(t *testing.T, c *loopback.Cluster, file string, pods ...string) *kube {
	t.Helper()
	k := &kube{Cluster: c, controller: c.Found(t, "c1", file)}
	starting <- struct{}{}
	defer func() { <-starting }()
	k.kubelet = k.controller.StartKubelet(t, pods...)
	c.Ctl("wait", "--for", "converged", "--timeout", "110s").OK(t)
	k.config = c.Kubeconfig(t, "admin")
	k.admin, k.dynamic = kubernetes.NewForConfigOrDie(k.config), dynamic.NewForConfigOrDie(k.config)
	return k
}

func whoAmI(t *testing.T, config *rest.Config) authenticationv1.UserInfo {
	t.Helper()
	review, err := kubernetes.NewForConfigOrDie(config).AuthenticationV1().SelfSubjectReviews().
		Create(t.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	check(t, err)
	return review.Status.UserInfo
}

func serviceAccount(name string) authenticationv1.UserInfo {
	return authenticationv1.UserInfo{
		Username: "system:serviceaccount:kube-system:" + name,
		Groups:   []string{"system:serviceaccounts", "system:serviceaccounts:kube-system", "system:authenticated"},
	}
}

// expectAccess asks the apiserver about rules of the form "VERB,... RESOURCE[/SUBRESOURCE],... [GROUP [NAMESPACE[/NAME]]]",
// where the core group is "core".
func (k *kube) expectAccess(t *testing.T, user authenticationv1.UserInfo, want bool, rules ...string) {
	t.Helper()
	for _, rule := range rules {
		fields := append(strings.Fields(rule), "", "")
		asked := authorizationv1.ResourceAttributes{Group: strings.TrimPrefix(fields[2], "core")}
		asked.Namespace, asked.Name, _ = strings.Cut(fields[3], "/")
		for asked.Verb = range strings.SplitSeq(fields[0], ",") {
			for resource := range strings.SplitSeq(fields[1], ",") {
				asked.Resource, asked.Subresource, _ = strings.Cut(resource, "/")
				review, err := k.admin.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{
					Spec: authorizationv1.SubjectAccessReviewSpec{User: user.Username, Groups: user.Groups, ResourceAttributes: &asked},
				}, metav1.CreateOptions{})
				check(t, err)
				if review.Status.Allowed != want {
					t.Errorf("may %s %s %s of %q: got %t", user.Username, asked.Verb, resource, rule, review.Status.Allowed)
				}
			}
		}
	}
}

func expectForbidden(t *testing.T, what string, err error) {
	t.Helper()
	if !apierrors.IsForbidden(err) {
		t.Errorf("%s: got %v, want it forbidden", what, err)
	}
}
