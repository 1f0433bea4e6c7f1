package integration

import (
	"errors"
	"os"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

func (k *kube) accepts(t *testing.T, token string) bool {
	t.Helper()
	config := rest.AnonymousClientConfig(k.config)
	config.BearerToken = token
	err := kubernetes.NewForConfigOrDie(config).CoreV1().RESTClient().Get().AbsPath("/api").Do(t.Context()).Error()
	if !apierrors.IsUnauthorized(err) {
		check(t, err)
	}
	return err == nil
}

func (k *kube) awaitRefusal(t *testing.T, token string) {
	t.Helper()
	loopback.Eventually(t, "the old token is refused", func() error {
		if k.accepts(t, token) {
			return errors.New("it works")
		}
		return nil
	})
}

func TestTheBootstrapTokenIsRotated(t *testing.T) {
	t.Parallel()
	k := startKubernetes(t, loopback.New(t), loopback.ClusterFile(""), bundle.Etcd, bundle.APIServer)
	current := func() string { return strings.TrimSpace(k.Ctl("token", "show", "--reveal").OK(t).Stdout) }
	present, away := k.Worker(t, "w1"), k.Worker(t, "w2")
	k.Converge(t, 3)
	has := func(h *loopback.Host, token string) error {
		file, err := os.ReadFile(h.Path(bundle.BootstrapKubeconfig))
		if err == nil && !strings.Contains(string(file), token) {
			err = errors.New("it has another")
		}
		return err
	}
	away.Nodelet.Kill()

	first := current()
	k.Ctl("token", "rotate").OK(t).Says(t, "after an overlap of 1h", "join tokens stay valid")
	second := current()
	check(t, has(present, second))
	if first == second || !k.accepts(t, first) || !k.accepts(t, second) {
		t.Fatal("both tokens should work during the overlap")
	}
	shown := k.Ctl("bootstrap-token", "show").OK(t).Prints(t, first[:6], "replaced; deleted in", second[:6], "current", "lag", "(1): w2")
	if strings.Contains(shown.Stdout, second) {
		t.Error("the list shows a secret")
	}
	away.StartNodelet(t)
	loopback.Eventually(t, "the node that was away has the token", func() error { return has(away, second) })

	k.Ctl("token", "rotate", "--overlap", "0").Fails(t, "--yes")
	k.Ctl("node", "remove", "w2", "--compromised", "--yes").OK(t).Says(t, "until `ctl rotate ca kubernetes`", "ctl join-token revoke")
	third := current()
	if k.accepts(t, first) || k.accepts(t, second) || !k.accepts(t, third) || has(away, third) == nil {
		t.Fatal("after a compromise, only the new token should work, and the removed host should lack it")
	}

	k.Ctl("config", "set", "bootstrapToken.rotateEvery=3s", "bootstrapToken.overlap=1s", "--yes").OK(t)
	k.awaitRefusal(t, third)
	k.Ctl("audit").OK(t).Prints(t, "rotate the bootstrap token: on schedule", "a compromised node was removed")
}
