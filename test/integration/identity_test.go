package integration

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

func adminAndBootstrapCredentialsAreSeparate(t *testing.T, k *kube) {
	if admin := whoAmI(t, k.config); !slices.Contains(admin.Groups, "system:masters") {
		t.Errorf("the admin is %v", admin)
	}
	bootstrap := whoAmI(t, k.Kubeconfig(t, "kubelet"))
	if !slices.Equal(bootstrap.Groups, []string{"system:bootstrappers", "system:authenticated"}) {
		t.Errorf("the bootstrap user is %v", bootstrap)
	}
	k.expectAccess(t, bootstrap, true,
		"create certificatesigningrequests,certificatesigningrequests/nodeclient,certificatesigningrequests/selfnodeclient certificates.k8s.io")
	k.expectAccess(t, bootstrap, false, "get,list,create secrets,nodes,pods", "update certificatesigningrequests/approval certificates.k8s.io")

	user := whoAmI(t, k.Kubeconfig(t, "user", "jo", "--group", "dev"))
	if user.Username != "jo" || !slices.Equal(user.Groups, []string{"dev", "system:authenticated"}) {
		t.Errorf("the user is %v", user)
	}
	k.expectAccess(t, user, false, "list pods")
	if _, err := kubernetes.NewForConfigOrDie(rest.AnonymousClientConfig(k.config)).ServerVersion(); !apierrors.IsUnauthorized(err) {
		t.Errorf("an anonymous request: got %v, want it unauthorized", err)
	}
}

func onlyKubeletClientRequestsAreApprovedUnasked(t *testing.T, k *kube, kubelet *rest.Config) {
	bootstrap := k.Kubeconfig(t, "kubelet")
	client := requestCertificate(t, bootstrap,
		certificatesv1.KubeAPIServerClientSignerName, certificatesv1.UsageClientAuth, pkix.Name{CommonName: "sam"})
	waiting := []request{
		client,
		requestCertificate(t, kubelet, certificatesv1.KubeletServingSignerName, certificatesv1.UsageServerAuth, nodeSubject("w1"), "w1"),
		requestCertificate(t, bootstrap, certificatesv1.KubeAPIServerClientSignerName, certificatesv1.UsageClientAuth, nodeSubject("w9")),
	}

	// The approver queues requests in order, so once this later one is signed it has had those above.
	renewed := k.kubeletCertificate(t, kubelet, "w1")
	pair, err := tls.X509KeyPair(renewed.CertData, renewed.KeyData)
	check(t, err)
	if left := time.Until(pair.Leaf.NotAfter); (left - 72*time.Hour).Abs() > 10*time.Minute {
		t.Errorf("a kubelet's certificate lasts %s, want 72 hours", left)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(k.config.CAData)
	_, err = pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	check(t, err)
	for _, r := range waiting {
		if csr := k.getRequest(t, r); len(csr.Status.Conditions) > 0 {
			t.Errorf("the request of %s to %s has %v", csr.Spec.Username, csr.Spec.SignerName, csr.Status.Conditions)
		}
	}

	csr := k.getRequest(t, client)
	csr.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{
		{Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue},
	}
	_, err = k.admin.CertificatesV1().CertificateSigningRequests().UpdateApproval(t.Context(), csr.Name, csr, metav1.UpdateOptions{})
	check(t, err)
	if user := whoAmI(t, k.signed(t, client)); user.Username != "sam" {
		t.Errorf("the approved certificate is %v", user)
	}
}

func kubeletIsConfinedToItsNode(t *testing.T, k *kube, config *rest.Config) {
	user := whoAmI(t, config)
	if user.Username != "system:node:w1" || !slices.Equal(user.Groups, []string{"system:nodes", "system:authenticated"}) {
		t.Errorf("the kubelet is %v", user)
	}
	kubelet, ctx := kubernetes.NewForConfigOrDie(config).CoreV1(), t.Context()
	label := []byte(`{"metadata": {"labels": {"colour": "red"}}}`)
	_, err := kubelet.Nodes().Patch(ctx, "w1", types.MergePatchType, label, metav1.PatchOptions{})
	check(t, err)
	_, err = kubelet.Nodes().Patch(ctx, "c1", types.MergePatchType, label, metav1.PatchOptions{})
	expectForbidden(t, "changing another Node", err)
	expectForbidden(t, "deleting another Node", kubelet.Nodes().Delete(ctx, "c1", metav1.DeleteOptions{}))
	check(t, kubelet.Nodes().Delete(ctx, "w1", metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}))

	unrelated := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "unrelated"}}
	_, err = k.admin.CoreV1().Secrets("default").Create(ctx, unrelated, metav1.CreateOptions{})
	check(t, err)
	_, err = kubelet.Secrets("default").Get(ctx, "unrelated", metav1.GetOptions{})
	expectForbidden(t, "reading an unrelated Secret", err)

	k.expectAccess(t, user, true, "get,list deployments,daemonsets,statefulsets apps", "create pods/eviction")
	k.expectAccess(t, user, false,
		"update,delete deployments apps", "list secrets", "create certificatesigningrequests/nodeclient certificates.k8s.io")
	bindings, err := k.admin.RbacV1().ClusterRoleBindings().List(ctx, metav1.ListOptions{})
	check(t, err)
	for _, binding := range bindings.Items {
		if binding.RoleRef.Name == "system:node" && len(binding.Subjects) > 0 {
			t.Errorf("%s binds system:node to %v", binding.Name, binding.Subjects)
		}
	}
}

func eachComponentHasItsOwnIdentity(t *testing.T, k *kube) {
	users := map[string]authenticationv1.UserInfo{}
	for _, pod := range []string{bundle.Scheduler, bundle.ControllerManager} {
		config := rest.AnonymousClientConfig(k.config)
		config.CertData = []byte(expect.File(t, k.controller.Path(bundle.PKIDir+"/"+pod+"/client.pem")))
		config.KeyData = config.CertData
		if users[pod] = whoAmI(t, config); users[pod].Username != "system:"+pod || slices.Contains(users[pod].Groups, "system:masters") {
			t.Errorf("%s is %v", pod, users[pod])
		}
	}
	k.expectAccess(t, users[bundle.Scheduler], true, "create pods/binding", "update persistentvolumes,persistentvolumeclaims")
	k.expectAccess(t, users[bundle.Scheduler], false, "get secrets")

	pods, err := k.admin.CoreV1().Pods(system).List(t.Context(), metav1.ListOptions{})
	check(t, err)
	accounts := map[string]bool{}
	for _, pod := range pods.Items {
		accounts[pod.Spec.ServiceAccountName] = true
		if !strings.HasPrefix(pod.Name, pod.Spec.ServiceAccountName+"-") {
			t.Errorf("%s runs as %s", pod.Name, pod.Spec.ServiceAccountName)
		}
		k.expectAccess(t, serviceAccount(pod.Spec.ServiceAccountName), false, "get,list secrets core kube-system")
	}
	if len(accounts) != 3 {
		t.Errorf("the addons run as %v, want an account each for DNS, the proxy and the network", accounts)
	}
	for _, account := range []string{"coredns", "kube-proxy"} {
		k.expectAccess(t, serviceAccount(account), true, "list,watch services", "list,watch endpointslices discovery.k8s.io")
	}

	// Whatever the default account may do, an account that nobody has heard of may do too.
	grants := func(account string) (rules []string) {
		config := rest.CopyConfig(k.config)
		config.Impersonate.UserName = serviceAccount(account).Username
		review, err := kubernetes.NewForConfigOrDie(config).AuthorizationV1().SelfSubjectRulesReviews().Create(t.Context(),
			&authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: system}}, metav1.CreateOptions{})
		check(t, err)
		for _, rule := range review.Status.ResourceRules {
			rules = append(rules, rule.String())
		}
		slices.Sort(rules)
		return rules
	}
	if got, want := grants("default"), grants("unheard-of"); !slices.Equal(got, want) {
		t.Errorf("the default account has %v, want %v", got, want)
	}
	k.expectAccess(t, serviceAccount("default"), false, "get,list,create pods,secrets,configmaps core kube-system")
}

func auditLogReachesTheHost(t *testing.T, k *kube) {
	_, err := k.admin.CoreV1().LimitRanges("default").List(t.Context(), metav1.ListOptions{LabelSelector: "audited"})
	check(t, err)
	loopback.Eventually(t, "the request is in the audit log", func() error {
		if log := expect.File(t, k.controller.Path("/var/log/kubernetes/audit/audit.log")); !strings.Contains(log, "labelSelector=audited") {
			return fmt.Errorf("the log is %.2000s", log)
		}
		return nil
	})
}
