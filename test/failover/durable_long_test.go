//go:build long

package failover

import (
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/secrets"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

func (c *cluster) issueAdmin(t *testing.T, name string, flags ...string) (text string) {
	t.Helper()
	return c.Ctl(append([]string{"access", "create", name, "--role", "admin"}, flags...)...).OK(t).Stdout
}

func (c *cluster) rotateEyewallCA(t *testing.T, flags ...string) loopback.Result {
	t.Helper()
	return c.Ctl(append([]string{"rotate", "ca", "eyewall", "--yes"}, flags...)...).OK(t)
}

// inMemory returns a client that has nowhere to store a renewal.
func inMemory(t *testing.T, text string, servers ...string) *client.Client {
	t.Helper()
	credentials, err := identity.ParseCredentials([]byte(text))
	check(t, err)
	c, err := client.New(credentials, servers...)
	check(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func askStatus(t *testing.T, c *client.Client) error {
	_, err := c.GetStatus(t.Context(), &pb.GetStatusRequest{})
	return err
}

func expectLockedOut(t *testing.T, c *client.Client, phrase string) {
	t.Helper()
	if err := askStatus(t, c); status.Code(err) != codes.Unauthenticated || !strings.Contains(err.Error(), phrase) {
		t.Errorf("want a refusal that says %q, got %v", phrase, err)
	}
}

func TestDurableCredentialsOutliveRotationsThatTheyMiss(t *testing.T) {
	c := newCluster(t)
	all := c.three(t)
	plain, durable, revoked := c.issueAdmin(t, "plain"), c.issueAdmin(t, "lasting", "--durable"), c.issueAdmin(t, "gone", "--durable")
	expired := c.issueAdmin(t, "brief", "--durable", "--ttl", "1s")
	file, renewedOnce, readOnly := c.File(t, "file.yaml", durable), c.File(t, "once.yaml", durable), c.File(t, "read-only.yaml", durable)
	check(t, os.Chmod(readOnly, 0o400))
	c.Ctl("access", "create", "x", "--role", "admin", "--durable", "--pem", "x").Fails(t, "PEM")
	c.Ctl("access", "revoke", "gone").OK(t)
	connected := inMemory(t, durable)
	check(t, askStatus(t, connected))

	c.rotateEyewallCA(t, "--keep-old", "1h").Says(t, "uses them first: admin, ", "even if they are not used: ", "lasting")
	check(t, askStatus(t, inMemory(t, plain)))
	c.Ctl("--config", renewedOnce, "status").OK(t)
	if said := c.Ctl("--config", readOnly, "status").OK(t).Stderr; said != "" || expect.File(t, renewedOnce) == durable {
		t.Errorf("in the overlap a file must be renewed, and one that cannot be needs no warning; ctl said %q", said)
	}
	c.rotateEyewallCA(t, "--keep-old", "0")
	c.rotateEyewallCA(t)
	c.rotateEyewallCA(t)

	expectLockedOut(t, inMemory(t, plain), "missed a rotation of the eyewall CA")
	expectLockedOut(t, inMemory(t, revoked), "were revoked")
	expectLockedOut(t, inMemory(t, expired), "expired")
	check(t, askStatus(t, connected))
	for _, path := range []string{file, renewedOnce, readOnly} {
		c.Ctl("--config", path, "access", "list").OK(t).Prints(t, "lasting", "(durable)")
	}
	ours, err := identity.ReadCredentials(c.Credentials)
	check(t, err)
	if stored, err := identity.ReadCredentials(file); err != nil || !strings.Contains(ours.CA, stored.CA) {
		t.Errorf("the file has not moved on to the newest CA: %v", err)
	}
	c.Ctl("audit").OK(t).Prints(t, "issue the durable credentials admin/lasting", "renew the durable credentials lasting")

	// A stream comes first, then many calls at once, and only at a follower, beside a controller that is off.
	_, followers := c.leader(t, all)
	watching, err := inMemory(t, durable).WatchOperation(t.Context(), &pb.WatchOperationRequest{Id: rotationID})
	check(t, err)
	_, err = watching.Recv()
	check(t, err)
	followers[1].powerOff()
	busy := inMemory(t, durable, followers[1].Server(), followers[0].Server())
	var calls sync.WaitGroup
	for range 8 {
		calls.Go(func() {
			if err := askStatus(t, busy); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()

	other := &cluster{Cluster: loopback.New(t)}
	stranger := other.found(t, "").Server()
	expectLockedOut(t, inMemory(t, durable, stranger), "it is another cluster")
	check(t, askStatus(t, inMemory(t, durable, stranger, followers[0].Server())))
}

func TestACompromiseEndsDurableCredentials(t *testing.T) {
	c := newCluster(t)
	set, err := secrets.New(nil, time.Now())
	check(t, err)
	first, err := set.AddDurable("terraform", time.Now())
	check(t, err)
	h := c.Host(t, "c1")
	h.Init(t, loopback.ClusterFile(""), "--secrets-file", c.File(t, "secrets.yaml", string(set.Secrets.Marshal()))).OK(t)
	c.settle(t, c.boot(t, h))
	terraform, holder := string(first.Marshal()), c.issueAdmin(t, "holder", "--durable")
	c.rotateEyewallCA(t)
	check(t, askStatus(t, inMemory(t, terraform, h.Server())))

	c.issueAdmin(t, "stolen", "--durable")
	c.Credentials = c.File(t, "holder.yaml", holder)
	c.Ctl("--config", c.Credentials, "rotate", "all", "--compromised", "stolen", "--yes", "--no-wait").OK(t).
		Says(t, "issue again those that you know: stolen, terraform", "holder stop being durable")
	expectLockedOut(t, inMemory(t, terraform, h.Server()), "after a compromise")
	expectLockedOut(t, inMemory(t, holder), "after a compromise")
	if list := c.Ctl("--config", c.Credentials, "access", "list").OK(t).Prints(t, "holder").Stdout; strings.Contains(list, "durable") {
		t.Errorf("something is still durable:\n%s", list)
	}
}
