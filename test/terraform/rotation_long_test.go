//go:build long

package terraform

import (
	"fmt"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

func foundForRotation(t *testing.T, h *loopback.Host, flags ...string) {
	t.Helper()
	h.Init(t, loopback.ClusterFile(""), flags...).OK(t)
	h.StartControlPlane(t)
	h.StartNodelet(t)
}

func TestTheProviderOutlivesRotationsBetweenItsRuns(t *testing.T) {
	t.Parallel()
	c, f := loopback.New(t), newFolder(t)
	c1 := c.Host(t, "c1")
	secrets := fmt.Sprintf(`
resource "eyewall_secrets" "this" { servers = [%q] }
output "secrets" {
  value     = eyewall_secrets.this.secrets_file
  sensitive = true
}`, c1.Server())
	f.Configure(t, secrets)
	f.Apply().OK(t)
	secretsFile := c.File(t, "secrets.yaml", f.Output(t, "secrets"))
	foundForRotation(t, c1, "--secrets-file", secretsFile)
	c.Converge(t, 1)

	f.Write(t, "cluster.yaml", loopback.ClusterFile(""))
	resources := secrets + `
resource "eyewall_cluster" "this" {
  credentials = eyewall_secrets.this.credentials
  config      = file("cluster.yaml")
  timeout     = "1m"
}
resource "eyewall_join_token" "workers" {
  credentials = eyewall_secrets.this.credentials
  role        = "worker"
}
resource "eyewall_access" "ci" {
  credentials = eyewall_secrets.this.credentials
  name        = "ci"
  role        = "viewer"
  durable     = true
}
output "token" {
  value     = eyewall_join_token.workers.token
  sensitive = true
}
`
	// Creating would wait for Kubernetes.
	f.Env = []string{"EYEWALL_CONFIG=" + c.Credentials}
	f.Configure(t, resources)
	f.Import("eyewall_cluster.this", "loopback").OK(t)
	f.Configure(t, resources+`data "eyewall_status" "as_ci" { credentials = eyewall_access.ci.issued_credentials }`)
	f.Apply().OK(t)
	f.Env = nil

	for range 2 {
		c.Ctl("rotate", "ca", "eyewall", "--yes").OK(t)
		c.Ctl("rotate", "ca", "eyewall", "--yes").OK(t)
		f.Plan().Changes(t, map[string]string{"eyewall_join_token.workers": "create"})
		f.Apply().OK(t)
		f.Plan().Empty(t)
	}
	c.Ctl("rotate", "ca", "eyewall", "--yes").OK(t)
	f.Write(t, "cluster.yaml", loopback.ClusterFile("kubelet: {config: {maxPods: 42}}\n"))
	f.Apply().OK(t)
	c.Ctl("config", "get").OK(t).Prints(t, "maxPods: 42")
	c.Host(t, "w1").Join(c1.Server(), f.Output(t, "token")).OK(t)

	// The first controller's user data founds a second cluster at its address, with the first CA and the provider's own record.
	c1.Nodelet.Kill()
	c1.ControlPlane.Kill()
	twin := c.Host(t, "c1")
	twin.Address = c1.Address
	twin.Init(t, loopback.ClusterFile(""), "--secrets-file", secretsFile).OK(t)
	twin.StartControlPlane(t).AwaitLog(t, "msg=serving")
	f.Configure(t, resources)
	f.Apply().Fails(t, "with eyewall_cluster.this", "with eyewall_access.ci", "with eyewall_join_token.workers", "another CA")

	twin.ControlPlane.Kill()
	c1.StartControlPlane(t)
	c1.StartNodelet(t)
	c.Status(t)
	c.Ctl("access", "revoke", "terraform").OK(t)
	f.Apply().Fails(t, "were revoked")
	f.Write(t, "new.yaml", c.Ctl("access", "create", "terraform", "--role", "admin", "--durable").OK(t).Stdout)
	f.Configure(t, strings.ReplaceAll(resources, "eyewall_secrets.this.credentials", `file("new.yaml")`))
	f.Apply("-refresh=false").OK(t)
	f.Plan().Empty(t)
}

func TestTheProviderRenewsAFileButNotText(t *testing.T) {
	t.Parallel()
	c, f := loopback.New(t), newFolder(t)
	foundForRotation(t, c.Host(t, "c1"))
	c.Converge(t, 1)
	issue := func(name string) string { return c.Ctl("access", "create", name, "--role", "viewer").OK(t).Stdout }
	original := issue("filed")
	file := c.File(t, "filed.yaml", original)
	f.Write(t, "text.yaml", issue("text"))
	byFile := fmt.Sprintf("provider \"eyewall\" { config = %q }\ndata \"eyewall_status\" \"by_file\" {}\n", file)
	f.Configure(t, byFile+`data "eyewall_status" "by_text" { credentials = file("text.yaml") }`)

	c.Ctl("rotate", "ca", "eyewall", "--keep-old", "1h", "--yes").OK(t)
	f.Apply().OK(t)
	if expect.File(t, file) == original {
		t.Error("the file was not renewed")
	}
	for line := range strings.Lines(c.Ctl("access", "list").OK(t).Prints(t, "text", "filed").Stdout) {
		if strings.Contains(line, "with the old CA") != strings.HasPrefix(line, "text ") {
			t.Errorf("only the text should await its renewal: %s", line)
		}
	}
	c.Ctl("rotate", "ca", "eyewall", "--keep-old", "0", "--yes").OK(t)
	f.Apply().Fails(t, "missed a rotation of the eyewall CA", "--durable")
	f.Configure(t, byFile)
	f.Apply().OK(t)
}
