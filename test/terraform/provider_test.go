package terraform

import (
	"archive/zip"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/loopback"
	"github.com/eyewall-k8s/eyewall/test/tofu"
)

// In testdata/everything.tf, files stand in for machines: the test boots a host once its file is there.
func TestOneApplyMakesEverythingAndDestroyEndsIt(t *testing.T) {
	s := newSite(t)
	f, c1, w1 := s.tofu, s.Host(t, "c1"), s.Host(t, "w1")
	text, err := os.ReadFile("testdata/everything.tf")
	if err != nil {
		t.Fatal(err)
	}
	f.Write(t, "cluster.yaml", loopback.ClusterFile(noNetwork))
	f.Env = []string{"TF_VAR_server=" + c1.Address}
	f.Configure(t, string(text))

	t.Log("the first plan has no cluster to ask, and its apply waits for hosts that boot meanwhile")
	if plan := f.Plan(); plan.Status != 2 {
		t.Fatal(plan)
	}
	applied := startTofu(t, f.Apply, tofu.PlanFile)
	loopback.AwaitText(t, f.Path("c1.booted"), "")
	c1.Init(t, loopback.ClusterFile(noNetwork), "--secrets-file", f.Path("secrets.yaml")).OK(t)
	c1.StartControlPlane(t)
	c1.StartNodelet(t)
	c1.StartKubelet(t, bundle.Etcd, bundle.APIServer)
	loopback.AwaitText(t, f.Path("w1.booted"), "")
	w1.Join(c1.Server(), readFile(t, f.Path("w1.token"))).OK(t)
	w1.StartNodelet(t)
	applied().OK(t)

	var outputs struct {
		TokenID, Viewer, WorkerID, Cluster, Leader string
		Nodes                                      []string
	}
	f.Outputs(t, &outputs)
	if worker := s.nodes(t)[1]; worker.GetId() != outputs.WorkerID || worker.GetJoinTokenId() != outputs.TokenID {
		t.Errorf("the state has the node %s and the token %s, and the cluster has %v", outputs.WorkerID, outputs.TokenID, worker)
	}
	if outputs.Cluster != "loopback" || outputs.Leader != "c1" || !slices.Equal(outputs.Nodes, []string{"controller c1", "worker w1"}) {
		t.Errorf("the status is of %s, led by %s, with %v", outputs.Cluster, outputs.Leader, outputs.Nodes)
	}
	viewer := s.File(t, "viewer.yaml", outputs.Viewer)
	s.Ctl("--config", viewer, "node", "list").OK(t)
	s.Ctl("--config", viewer, "join-token", "create", "--role", "worker").Fails(t, "viewer")

	t.Log("the second plan is empty, though the token is spent")
	f.Plan().Empty(t).Says(t, "ephemeral.eyewall_kubeconfig.this: Open complete")

	t.Log("the kubeconfig and its parts work, and are stored nowhere")
	whole, err := clientcmd.RESTConfigFromKubeConfig([]byte(readFile(t, f.Path("kubeconfig"))))
	if err != nil {
		t.Fatal(err)
	}
	key, certificate := readFile(t, f.Path("key")), readFile(t, f.Path("certificate"))
	parts := &rest.Config{Host: readFile(t, f.Path("host")), TLSClientConfig: rest.TLSClientConfig{
		CAData: []byte(readFile(t, f.Path("ca"))), CertData: []byte(certificate), KeyData: []byte(key),
	}}
	expectKubernetesUser(t, whole, "eyewall:user:terraform", "system:masters")
	expectKubernetesUser(t, parts, "eyewall:user:terraform", "system:masters")
	// The plan has opened one of its own, whose key the test does not have. The name of an attribute would give it away.
	for name, stored := range map[string]string{"state": f.State(t), "plan": unzipped(t, f.Path(tofu.PlanFile))} {
		for _, trace := range []string{strings.Split(key, "\n")[1], `"client_key"`, "client-key-data"} {
			if strings.Contains(stored, trace) {
				t.Errorf("the %s holds a part of the kubeconfig", name)
			}
		}
	}

	t.Log("destroying drains and removes the worker, revokes, and leaves the last controller")
	f.Destroy().OK(t).Says(t, "Forgot c1, the last controller")
	s.expectNodes(t, "c1")
	s.Ctl("operation", "list").OK(t).Prints(t, "drain w1")
	s.Ctl("--config", viewer, "node", "list").Fails(t, "revoked")
	if slices.ContainsFunc(s.tokens(t), func(token *pb.JoinToken) bool { return token.GetId() == outputs.TokenID }) {
		t.Error("the token was not revoked")
	}
}

func expectKubernetesUser(t *testing.T, config *rest.Config, user, group string) {
	t.Helper()
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		t.Fatal(err)
	}
	review, err := client.AuthenticationV1().SelfSubjectReviews().
		Create(t.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	if who := review.Status.UserInfo; who.Username != user || !slices.Contains(who.Groups, group) {
		t.Errorf("Kubernetes knows the client as %s in %v, want %s in %s", who.Username, who.Groups, user, group)
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// unzipped returns all the files of an archive, one after another.
func unzipped(t *testing.T, path string) string {
	t.Helper()
	archive, err := zip.OpenReader(path)
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	var all strings.Builder
	for _, file := range archive.File {
		fmt.Fprintln(&all, file.Name)
		content, err := file.Open()
		if err == nil {
			_, err = io.Copy(&all, content)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return all.String()
}
