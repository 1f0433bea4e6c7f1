package integration

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/enroll"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

func tokenID(token string) string { return strings.Split(token, ".")[1] }

// refusesJoin expects a refusal that ends the join at once, and leaves no trace on either side.
func refusesJoin(t *testing.T, c *loopback.Cluster, h *loopback.Host, server, token string, phrases ...string) {
	t.Helper()
	nodes, tokens := listNodes(t, c), listTokens(t, c)
	// A join that kept trying would outlast the harness's patience, and so fail.
	result := h.Join(server, token, "--timeout", "1h").Fails(t, phrases...)
	if strings.Contains(result.Stderr, "still trying") || strings.Contains(result.Stderr, token) || result.Stdout != "" {
		t.Errorf("want no retry, no token and no result: %s", result)
	}
	expectEmpty(t, h.Root)
	if now := listNodes(t, c); !slices.Equal(now, nodes) {
		t.Errorf("the nodes went from %v to %v", nodes, now)
	}
	if now := listTokens(t, c); !slices.Equal(now, tokens) {
		t.Errorf("the tokens went from %v to %v", tokens, now)
	}
}

func TestRefusedJoinSaysWhyAndLeavesNothing(t *testing.T) {
	t.Parallel()
	c := loopback.New(t)
	balancer := c.Address(200)
	c1 := c.Found(t, "c1", loopback.ClusterFile("apiServer: {hosts: ["+balancer+"]}"))
	good, usedUp := c.Token(t, "worker", "--uses", "1"), c.Token(t, "worker", "--uses", "1")
	expired, revoked := c.Token(t, "worker", "--ttl", "1s"), c.Token(t, "worker")
	c.Ctl("join-token", "revoke", tokenID(revoked)).OK(t)
	holder := c.Host(t, "holder")
	holder.Join(c1.Server(), usedUp).OK(t)

	wrongSecret, err := identity.ParseJoinToken(good)
	check(t, err)
	unknownID := wrongSecret
	wrongSecret.Secret[0]++
	unknownID.ID = identity.NewTokenID()
	mistyped := []byte(good)
	if i := len(good) / 2; mistyped[i] == 'a' {
		mistyped[i] = 'b'
	} else {
		mistyped[i] = 'a'
	}

	other := loopback.New(t)
	stranger := other.Found(t, "c1", loopback.ClusterFile(""))
	loopback.Eventually(t, "the token expires", func() error {
		if !slices.ContainsFunc(listTokens(t, c), func(l listedToken) bool { return l.ID == tokenID(expired) && l.State == "expired" }) {
			return fmt.Errorf("the tokens are %v", listTokens(t, c))
		}
		return nil
	})

	for _, test := range []struct {
		name, token, says     string
		server, node, address string
	}{
		{name: "wrong secret", token: wrongSecret.Reveal(), says: "wrong token"},
		{name: "unknown token", token: unknownID.Reveal(), says: "unknown to this cluster"},
		{name: "mistyped token", token: string(mistyped), says: "mistyped"},
		{name: "token cut short", token: good[:len(good)-5], says: "cut short"},
		{name: "bootstrap token", token: c.Kubeconfig(t, "kubelet").BearerToken, says: "Kubernetes bootstrap token"},
		{name: "expired token", token: expired, says: "expired"},
		{name: "used-up token", token: usedUp, says: "used up"},
		{name: "revoked token", token: revoked, says: "revoked"},
		{name: "token for a controller", token: c.Token(t, "controller"), says: "wrong role"},
		{name: "server with another CA", token: good, server: stranger.Server(), says: "another CA"},
		{name: "name of a worker", token: good, node: holder.Name, says: "the name holder is already held"},
		{name: "name of a controller", token: good, node: c1.Name, says: "the name c1 is already held"},
		{name: "invalid name", token: good, node: "Not_A_Name", says: "not a valid node name"},
		{name: "localhost", token: good, node: "localhost", says: "--name"},
		{name: "localhost with a domain", token: good, node: "localhost.localdomain", says: "hostnamectl"},
		{name: "address of a worker", token: good, address: holder.Address, says: "the address " + holder.Address + " is already held"},
		{name: "address of a controller", token: good, address: c1.Address, says: "the address " + c1.Address + " is already held"},
		{name: "address of the load balancer", token: good, address: balancer, says: "apiServer.hosts"},
		{name: "address that the host lacks", token: good, address: "198.51.100.254", says: "none of this host's interfaces"},
	} {
		t.Run(test.name, func(t *testing.T) {
			h := c.Host(t, "w1")
			h.Name, h.Address = cmp.Or(test.node, h.Name), cmp.Or(test.address, h.Address)
			refusesJoin(t, c, h, cmp.Or(test.server, c1.Server()), test.token, test.says)
		})
	}

	// nodelet offers only addresses that its host has, so this one goes through the library beneath it.
	t.Run("address in the service range", func(t *testing.T) {
		h := c.Host(t, "w1")
		token, err := identity.ParseJoinToken(good)
		check(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), loopback.Patience)
		defer cancel()
		_, err = enroll.Begin(ctx, enroll.Request{
			Servers: []string{c1.Server()}, Token: token, Name: h.Name, Addresses: []string{"10.3.0.1"},
			CredentialsPath: h.Path(nodeletIdentity), Waiting: func(err error) { t.Errorf("want no retry: %v", err) },
		})
		expectIn(t, fmt.Sprint(err), "10.3.0.1", "is in the service range")
		expectEmpty(t, h.Root)
	})

	c.Host(t, "w1").Join(c1.Server(), good).OK(t).Prints(t, "w1 joined")
	if nodes := listNodes(t, other); len(nodes) != 1 {
		t.Errorf("the other cluster has the nodes %v", nodes)
	}
}

func TestJoinIsRefusedWhenThePodRangeIsFull(t *testing.T) {
	t.Parallel()
	c := loopback.New(t)
	c1 := c.Found(t, "c1", loopback.ClusterFile("network: {podCIDR: 10.2.0.0/23}"))
	token := c.Token(t, "worker")
	w1, w2 := c.Host(t, "w1"), c.Host(t, "w2")
	w1.Join(c1.Server(), token).OK(t)
	refusesJoin(t, c, w2, c1.Server(), token, "no room", "network.podCIDR")
	w1.RunNodelet("leave").OK(t)
	w2.Join(c1.Server(), token).OK(t)
}

func TestJoinIsSafeToRepeat(t *testing.T) {
	t.Parallel()
	c := loopback.New(t)
	c1 := c.Found(t, "c1", loopback.ClusterFile(""))
	token, w1 := c.Token(t, "worker", "--uses", "1"), c.Host(t, "w1")
	w1.Join(c1.Server(), token).OK(t)
	w1.StartNodelet(t)
	c.Converge(t, 2)
	nodes, sameFiles := listNodes(t, c), unchanged(t, w1.Root)

	w1.Join(c1.Server(), token).OK(t).Prints(t, "already")
	file := c.File(t, "worker.token", token+"\r\n")
	w1.RunNodelet("join", "--server", c1.Server(), "--token-file", file, "--name", w1.Name, "--address", w1.Address).OK(t).Prints(t, "already")
	w1.Join(c1.Server(), c.Token(t, "worker")).OK(t).Prints(t, "already")
	w1.Join(c1.Server(), c.Token(t, "worker"), "--name", "renamed").Fails(t, "enrolled already, as w1")

	sameFiles()
	if now := listNodes(t, c); !slices.Equal(now, nodes) {
		t.Errorf("the nodes went from %v to %v", nodes, now)
	}
	for _, listed := range listTokens(t, c) {
		if first := listed.ID == tokenID(token); first && listed.Uses != 1 || !first && listed.Uses != 0 {
			t.Errorf("a repeat spent a use of %+v", listed)
		}
	}
}

func TestJoinWaitsForAServerThatStartsLater(t *testing.T) {
	t.Parallel()
	c := loopback.New(t)
	c1 := c.Found(t, "c1", loopback.ClusterFile(""))
	token, w1 := c.Token(t, "worker"), c.Host(t, "w1")
	c1.ControlPlane.Stop(t)

	timesOut(t, c, w1.NodeletCommand(w1.JoinArgs(c1.Server(), token)...), "gave up", c1.Server())
	expectEmpty(t, w1.Root)

	join := c.Start(t, "join", w1.NodeletCommand(w1.JoinArgs(c.Address(200)+":7443,"+c1.Server(), token)...))
	join.AwaitLog(t, "still trying")
	c1.StartControlPlane(t)
	if status := join.Wait(t); status != 0 || nodeID(t, c, "w1") == "" {
		t.Fatalf("the join exited with %d, and the nodes are %v", status, listNodes(t, c))
	}
}
