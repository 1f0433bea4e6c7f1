//go:build long

package failover

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/layout"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/secrets"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

func (c *cluster) awaitWaiting(t *testing.T, id uint32, phase, waitingFor string) {
	t.Helper()
	loopback.Eventually(t, fmt.Sprintf("operation %d waits for %q in %q", id, waitingFor, phase), func() error {
		if op := c.operation(t, id); op.GetPhase() != phase || !strings.Contains(op.GetWaitingFor(), waitingFor) {
			return fmt.Errorf("it is %v", op)
		}
		return nil
	})
}

// expectAllReplaced compares a new backup with the keys from before.
func (c *cluster) expectAllReplaced(t *testing.T, before keyring) {
	t.Helper()
	after, _ := c.backupKeys(t)
	for _, name := range desired.KeyNames() {
		if now := after.Generations(name); len(now) != 1 || now[0] < before.NextGeneration(name) {
			t.Errorf("the %s key had the generations %v, and has %v", name, before.Generations(name), now)
		}
	}
	if now := after.resolver.SealingKeys().Generations(); len(now) != 1 || before.resolver.SealingKeys().Has(now[0]) {
		t.Errorf("the sealing key has the generations %v", now)
	}
}

func TestStolenCredentialsDieAtOnceWhileRotateAllLosesCtlAndItsLeaders(t *testing.T) {
	c := newCluster(t)
	generated := filepath.Join(c.Dir, "secrets")
	c.Ctl("secrets", "generate", "--out", generated).OK(t)
	h := c.Host(t, "c1")
	h.Init(t, loopback.ClusterFile(""), "--secrets-file", filepath.Join(generated, "secrets.yaml")).OK(t)
	c1 := c.boot(t, h)
	all := []*controller{c1, c.join(t, "c2", c1), c.join(t, "c3", c1), c.join(t, "c4", c1)}
	c.settle(t, all...)
	w1, away := c.worker(t, "w1", c1.Server()), c.worker(t, "w2", c1.Server())
	c.Converge(t, 6)

	keys, _ := c.backupKeys(t)
	file, err := secrets.Read(filepath.Join(generated, "secrets.yaml"))
	check(t, err)
	fromSecrets, err := pki.LoadAuthority([]byte(file.CACertificate), []byte(file.CAKey))
	check(t, err)
	// The compromised controller leads, and a follower passes calls on.
	compromised, staying := c.leader(t, all)
	copied := c.credentialsFile(t, "copy.yaml", expect.File(t, c.Credentials))
	asThief := "--config=" + filepath.Join(c.Dir, copied.name)
	thiefsToken := strings.TrimSpace(c.Ctl("join-token", "create", "--role", "controller", asThief).OK(t).Stdout)
	loot := slices.Concat(forgeries(t, keys.eyewallCA(t), keys.State, staying[0]), forgeries(t, fromSecrets, keys.State, staying[1]), []stolen{
		copied,
		c.credentialsFile(t, "operator.yaml", c.issue(t, "olga", "operator")),
		c.credentialsFile(t, "thiefs-own.yaml", c.issue(t, "backdoor", "admin", asThief)),
		joinToken(t, "the thief's join token", thiefsToken, pb.NodeRole_NODE_ROLE_CONTROLLER, staying[0]),
		joinToken(t, "worker.token", strings.TrimSpace(expect.File(t, filepath.Join(generated, "worker.token"))),
			pb.NodeRole_NODE_ROLE_WORKER, staying[0]),
	})
	expectAlive(t, loot...)

	t.Log("a copy is in use all the while")
	var using sync.WaitGroup
	busy, stop := c.credentialsFile(t, "busy.yaml", expect.File(t, c.Credentials)), make(chan struct{})
	using.Go(func() {
		for {
			select {
			case <-stop:
				return
			default:
				_ = busy.use()
			}
		}
	})
	rest := sync.OnceFunc(func() { close(stop); using.Wait() })
	defer rest()

	away.Nodelet.Kill()
	command := []string{"rotate", "all", "--compromised", compromised.Name + ",olga", "--overlap", "0"}
	c.Ctl(append(command, "--plan")...).OK(t).Prints(t, "remove the node "+compromised.Name, "backdoor, olga", tokenID(thiefsToken),
		"be sure of each: "+strings.Join(names(staying), ", "))
	id := c.start(t, command...)
	expectDead(t, loot...)

	t.Log("an absent worker holds back the end of the eyewall CA and the kubernetes CA, and a frozen one holds a phase")
	c.awaitWaiting(t, id, "rotate the kubernetes CA", "absent nodes: w2")
	rest()
	expectDead(t, append(loot, busy)...)
	c.loseLeader(t, staying)
	c.Ctl("operation", "pause").OK(t)
	away.StartNodelet(t)
	c.awaitWaiting(t, id, "rotate the kubernetes CA", "ctl operation resume")
	w1.Nodelet.Signal(t, syscall.SIGSTOP)
	ctl := c.Start(t, "ctl", loopback.Command{Program: "ctl", Args: append(command, "--yes", "-v")})
	ctl.AwaitLog(t, "under way already")
	ctl.AwaitLog(t, "nodelet on w1")
	ctl.Kill()
	w1.Nodelet.Signal(t, syscall.SIGCONT)
	c.loseLeader(t, staying)
	c.awaitEnd(t, id)

	c.expectAllReplaced(t, keys)
	expectDead(t, append(loot, busy)...)
	c.Ctl("audit").OK(t).Prints(t, "the credentials backdoor, olga", "rotate every key after the compromise of access/olga, node/")
	expectAlive(t, c.credentialsFile(t, "olga.yaml", c.issue(t, "olga", "operator")),
		c.credentialsFile(t, "root.yaml", staying[0].RunControlPlane("admin-config").OK(t).Stdout))
	c.join(t, "c5", staying[0])
	c.Converge(t, 6)
}

func TestARoutineRotateAllRenewsEverybody(t *testing.T) {
	c := newCluster(t)
	c1 := c.found(t, "")
	c.worker(t, "w1", c1.Server())
	c.Converge(t, 2)
	keys, _ := c.backupKeys(t)
	colleagues := []stolen{
		c.credentialsFile(t, "copy.yaml", expect.File(t, c.Credentials)), c.credentialsFile(t, "vera.yaml", c.issue(t, "vera", "viewer")),
	}
	c.Ctl("rotate", "all").Fails(t, "rotate the eyewall CA", "rotate the encryption key", "--yes")
	c.Ctl("rotate", "all", "--keep-old", "7d", "--yes").OK(t).Prints(t, "waiting", "see the old keys go", "in 6d23h")
	if s := c.Status(t); reports(s, "rotate") || !s.GetConverged() {
		t.Errorf("waiting for time is no problem: %v", s.GetProblems())
	}
	expectAlive(t, colleagues...)
	c.Ctl("rotate", "all", "--keep-old", "0", "--overlap", "0", "--urgent", "--yes").OK(t).Says(t, "under way already").Prints(t, "succeeded")
	expectAlive(t, colleagues...)

	// The old token has the cluster's overlap.
	c.Ctl("token", "rotate", "--overlap", "0", "--yes").OK(t)
	c.expectAllReplaced(t, keys)
}

func TestACompromiseOvertakesARoutineRotation(t *testing.T) {
	c := newCluster(t)
	c1 := c.found(t, "")
	c.worker(t, "w1", c1.Server())
	c.Converge(t, 2)
	routine := c.start(t, "rotate", "all", "--keep-old", "7d")
	c.Ctl("operation", "watch").OK(t).Prints(t, "see the old keys go")
	// These have the keys that are being brought in.
	keys, _ := c.backupKeys(t)
	loot := append(forgeries(t, keys.eyewallCA(t), keys.State, c1), c.credentialsFile(t, "copy.yaml", expect.File(t, c.Credentials)))
	expectAlive(t, loot...)

	id := c.start(t, "rotate", "all", "--compromised", "admin", "--compromised", "w1", "--overlap", "0")
	expectDead(t, loot...)
	if op := c.operation(t, routine); op.GetState() != pb.OperationState_OPERATION_STATE_CANCELLED {
		t.Errorf("the routine rotation is %v", op)
	}
	c.awaitEnd(t, id)
	c.expectAllReplaced(t, keys)
	expectDead(t, loot...)
	c.Ctl("node", "describe", "w1").Fails(t, "no node")
}

func TestTheOldCAWaitsForTheCredentialsThatBeganRotateAll(t *testing.T) {
	c := newCluster(t)
	all := c.three(t)
	// The removal takes longer than ctl, which so leaves before there is a new CA.
	all[2].powerOff()
	id := c.start(t, "rotate", "all", "--compromised", "c3", "--overlap", "0")
	c.awaitWaiting(t, id, "see the old keys go", "the credentials admin to renew themselves")
	local := filepath.Join(all[0].DataDir(), layout.AdminFile)
	c.Ctl("--config", local, "status").OK(t)
	if op := c.operation(t, id); op.GetEndTime() != nil {
		t.Fatal("another copy of the credentials has ended the wait")
	}
	c.Ctl("rotate", "all", "--compromised", "c3").OK(t).Prints(t, "succeeded")
	c.Ctl("status").OK(t)
}
