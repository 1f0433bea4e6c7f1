//go:build long

package terraform

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

func issuing(token, access string) string {
	return fmt.Sprintf(`
resource "eyewall_join_token" "this" {
  role = "worker"
  %s
}
resource "eyewall_access" "this" {
  name = "ada"
  role = "operator"
  %s
}
output "id" { value = eyewall_join_token.this.id }
output "token" {
  value     = eyewall_join_token.this.token
  sensitive = true
}
output "ada" {
  value     = eyewall_access.this.issued_credentials
  sensitive = true
}
`, token, access)
}

func both(action string) map[string]string {
	return map[string]string{"eyewall_join_token.this": action, "eyewall_access.this": action}
}

func TestTokensAndAccessAreReadBack(t *testing.T) {
	s := newSite(t)
	f, c1 := s.tofu, s.Found(t, "c1", loopback.ClusterFile(""))
	configure := func(token, access string) { f.Configure(t, s.providerBlock()+issuing(token, access)) }

	configure(`ttl = "soon"`, `ttl = "0s"`)
	f.Plan().Fails(t, `or "never"`, "more than zero")

	t.Log("a token waits for its pool, and another timeout replaces nothing")
	configure("pool = \"gpu\"\nttl = \"never\"", `groups = ["sre"]`)
	applied := startTofu(t, f.Apply)
	loopback.Eventually(t, "the token has been refused", func() error {
		if audit := s.Ctl("audit"); !strings.Contains(audit.Stdout, "refused: InvalidArgument") {
			return errors.New(audit.String())
		}
		return nil
	})
	s.Ctl("config", "set", "nodePools.gpu.ephemeral=true", "--yes").OK(t)
	applied().OK(t)
	if token := s.tokens(t)[0]; token.GetPool() != "gpu" || token.GetExpireTime() != nil {
		t.Errorf("the token is %v", token)
	}
	s.Ctl("access", "list").OK(t).Prints(t, "sre")
	configure("pool = \"gpu\"\nttl = \"never\"\ntimeout = \"1m\"", "groups = [\"sre\"]\ntimeout = \"1m\"")
	f.Plan().Changes(t, both("update"))
	f.Apply().OK(t)
	f.Plan().Empty(t)

	t.Log("what was revoked elsewhere is gone, and someone else's access of that name is left alone")
	s.Ctl("join-token", "revoke", f.Output(t, "id")).OK(t)
	s.Ctl("access", "revoke", "ada").OK(t)
	other := s.File(t, "other.yaml", s.Ctl("access", "create", "ada", "--role", "viewer").OK(t).Stdout)
	f.Plan().Changes(t, both("create"))
	f.Destroy("-refresh=false").OK(t)
	s.Ctl("--config", other, "node", "list").OK(t)
	f.Apply().Fails(t, "there are credentials named ada")
	s.Ctl("access", "revoke", "ada").OK(t)

	t.Log("what has expired is gone, but for a token that is spent")
	awaitExpiry := func() {
		loopback.Eventually(t, "the token has expired", func() error {
			for _, token := range s.tokens(t) {
				if token.GetState() != "expired" {
					return fmt.Errorf("it is %s", token.GetState())
				}
			}
			return nil
		})
	}
	configure(`ttl = "3s"`, `ttl = "1s"`)
	f.Apply().OK(t)
	awaitExpiry()
	f.Plan().Changes(t, both("create"))
	configure("ttl = \"20s\"\nuses = 1", "")
	f.Apply().OK(t)
	s.Host(t, "w1").Join(c1.Server(), f.Output(t, "token")).OK(t)
	awaitExpiry()
	f.Plan().Empty(t)

	t.Log("a silent cluster fails a refresh and a replacement, but not the destruction of what is left")
	c1.ControlPlane.Kill()
	f.Plan().Fails(t, "Cannot read the join token", "Cannot read the credentials ada", "no controller answers")
	f.Apply("-refresh=false", "-replace=eyewall_access.this").Fails(t, "Cannot revoke the access of ada")
	f.Destroy("-refresh=false").OK(t).Says(t, "without revoking it", "ctl join-token revoke", "ctl access revoke ada")
}

// The controller dies between a write and its answer, and stays away for longer than the SDK looks for it.
func TestALostAnswerIssuesNothingTwice(t *testing.T) {
	for _, target := range []string{"eyewall_join_token.this", "eyewall_access.this"} {
		t.Run(target, func(t *testing.T) {
			s := newSite(t)
			f, c1 := s.tofu, s.Found(t, "c1", loopback.ClusterFile(""))
			watcher, err := client.Open(s.Credentials)
			if err != nil {
				t.Fatal(err)
			}
			defer watcher.Close()
			issued := func() int {
				tokens, _ := watcher.JoinTokens(t.Context())
				access, _ := watcher.AllAccess(t.Context())
				return len(tokens) + len(access)
			}
			before := issued()
			relay, written := relayUntil(t, s.Address(200)+":0", c1.Server(), func() bool { return issued() > before }, c1.ControlPlane.Kill)
			servers := fmt.Sprintf("servers = [%q]", relay)
			f.Configure(t, s.providerBlock()+issuing(servers, servers+"\ndurable = true"))
			applied := startTofu(t, f.Apply, "-target="+target)
			select {
			case <-written:
			case <-time.After(loopback.Patience):
				t.Fatal("nothing was written")
			}
			time.Sleep(7 * time.Second) // The length of the outage.
			c1.StartControlPlane(t)
			applied().OK(t)
			if after := issued(); after != before+1 {
				t.Errorf("%d were issued, want one", after-before)
			}
			if target == "eyewall_join_token.this" {
				s.Host(t, "w1").Join(c1.Server(), f.Output(t, "token")).OK(t)
				return
			}
			ada := s.File(t, "ada.yaml", f.Output(t, "ada"))
			s.Ctl("rotate", "ca", "eyewall", "--keep-old", "0s", "--yes").OK(t)
			s.Ctl("--config", ada, "node", "list").OK(t)
		})
	}
}

// relayUntil passes on one connection. Once written holds, it calls cut in place of passing on the answer.
func relayUntil(t *testing.T, listen, server string, written func() bool, cut func()) (address string, done <-chan struct{}) {
	listener, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp", listen)
	if err != nil {
		t.Fatal(err)
	}
	var copies sync.WaitGroup
	t.Cleanup(func() {
		listener.Close()
		copies.Wait()
	})
	wasCut := make(chan struct{})
	copies.Go(func() {
		near, err := listener.Accept()
		if listener.Close(); err != nil {
			return
		}
		defer near.Close()
		far, err := (&net.Dialer{}).DialContext(t.Context(), "tcp", server)
		if err != nil {
			return
		}
		defer far.Close()
		copies.Go(func() { _, _ = io.Copy(far, near) })
		for buffer := make([]byte, 1<<16); err == nil; {
			var n int
			if n, err = far.Read(buffer); written() {
				cut()
				close(wasCut)
				return
			}
			_, _ = near.Write(buffer[:n])
		}
	})
	return listener.Addr().String(), wasCut
}

func TestAKubeconfigOfMoreThanFiveMinutesNeedsAnAdmin(t *testing.T) {
	s := newSite(t)
	s.Found(t, "c1", loopback.ClusterFile("")).StartKubelet(t, bundle.Etcd, bundle.APIServer)
	s.Ctl("wait", "--for", "api").OK(t)
	configure := func(role string) {
		s.tofu.Configure(t, s.providerBlock()+fmt.Sprintf(`
resource "eyewall_access" "this" {
  name   = "ci"
  role   = %q
  groups = ["deployers"]
}
ephemeral "eyewall_kubeconfig" "this" {
  credentials = eyewall_access.this.issued_credentials
  ttl         = "1h"
}
resource "terraform_data" "this" {
  provisioner "local-exec" {
    command     = "printf %%s \"$KUBECONFIG\" >kubeconfig"
    environment = { KUBECONFIG = ephemeral.eyewall_kubeconfig.this.kubeconfig }
  }
}
`, role))
	}
	configure("operator")
	s.tofu.Apply().Fails(t, "a ttl of more than 5m", "admin")
	configure("admin")
	s.tofu.Apply().OK(t)
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(readFile(t, s.tofu.Path("kubeconfig"))))
	if err != nil {
		t.Fatal(err)
	}
	expectKubernetesUser(t, config, "ci", "deployers")
	s.Ctl("kubeconfig", "list").OK(t).Prints(t, "deployers")
}
