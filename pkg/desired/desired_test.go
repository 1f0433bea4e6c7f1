package desired_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	"github.com/eyewall-k8s/eyewall/pkg/seal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const password = "a-users-own-password"

func withAddon(value string) *config.Cluster {
	return tc.Config(fmt.Sprintf("addons:\n- name: mine\n  manifest: |\n    {apiVersion: v1, kind: ConfigMap, metadata: {name: a, "+
		"namespace: default}, data: {a: %q}}\n", value))
}

func parts(r *desired.Resolver, s state.State, name string) []*pb.Part {
	return testca.Must(r.Bundle(s, s.GetNodes()[name])).Parts
}

// revise stores a config, and returns the uploads that it took.
func revise(t *testing.T, r *desired.Resolver, s state.State, c *config.Cluster) (state.State, []*storage.Command) {
	t.Helper()
	revision, uploads, err := r.Pack(s, c)
	if err != nil {
		t.Fatal(err)
	}
	add := tc.Change(s)
	add.GetAddRevision().Revision = revision
	return tc.Apply(tc.Apply(s, uploads...), add), uploads
}

func TestALargeManifestIsChunkedStoredOnceAndComesBack(t *testing.T) {
	noise := make([]byte, 600<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	c := withAddon(base64.StdEncoding.EncodeToString(noise))
	r, s := tc.Found(tc.Config(""), 0)
	s, uploads := revise(t, r, s, c)
	for _, upload := range uploads {
		if size := proto.Size(upload); size > 512<<10 {
			t.Errorf("a raft entry has %d bytes", size)
		}
	}
	c.Scheduler.ExtraArgs = []string{"--v=4"}
	if s, uploads = revise(t, r, s, c); len(uploads) != 1 {
		t.Errorf("a change beside the manifest took %d uploads", len(uploads))
	}
	if got := testca.Must(desired.NewResolver(r.SealingKeys()).Newest(s)); !bytes.Equal(got.JSON(), c.JSON()) {
		t.Error("the config came back changed")
	}
	if _, err := desired.NewResolver(seal.Generate()).Newest(s); err == nil {
		t.Error("another cluster's sealing key opened the config")
	}
}

func TestEachSecretReachesOnlyThoseWhoNeedIt(t *testing.T) {
	r, s := tc.Found(withAddon(password), 2)
	secrets := map[string][]byte{"addon": []byte(password)}
	for _, name := range desired.KeyNames() {
		secrets[name] = testca.Must(r.Key(s, name, 1)).Secret
	}
	held := func(node string) []byte {
		return testca.Must(proto.Marshal(&pb.Bundle{Parts: parts(r, s, node)}))
	}
	for place, c := range map[string]struct {
		data []byte
		want string
	}{
		"the state":    {testca.Must(s.Marshal()), ""},
		"a worker":     {held("w1"), "bootstrap-token"},
		"a controller": {held("c1"), "bootstrap-token kubernetes service-account encryption addon"},
	} {
		for name, secret := range secrets {
			has := bytes.Contains(c.data, secret) || bytes.Contains(c.data, base64.StdEncoding.AppendEncode(nil, secret))
			if has != strings.Contains(c.want, name) {
				t.Errorf("%s has the %s secret: %v", place, name, has)
			}
		}
	}
	for _, c := range testca.Must(bundle.Open(parts(r, s, "w1"))).GetCertificates() {
		others := slices.ContainsFunc(c.GetIpAddresses(), func(address string) bool { return address != "192.0.2.101" })
		if others || !strings.HasSuffix(c.GetCommonName(), ":w1") || len(c.GetOrganizations())+len(c.GetDnsNames()) > 0 ||
			c.GetAuthority() != state.KubernetesCA {
			t.Errorf("a worker has a certificate for more than itself: %v", c)
		}
	}
}

func TestAJoinChangesOtherWorkersOnlyIfTheyRouteToIt(t *testing.T) {
	for provider, want := range map[string]bool{"flannel": false, "cilium": false, "none": false, "routed": true} {
		r, before := tc.Found(tc.Config("network: {provider: "+provider+"}"), 1)
		old := bundle.Hash(parts(r, before, "w1"))
		after := tc.Apply(before, tc.Enroll(before, tc.Worker("w2", 102)))
		if changed := bundle.Hash(parts(r, after, "w1")) != old; changed != want {
			t.Errorf("%s: the bundle changed: %v", provider, changed)
		}
	}
}

func TestWhatIsRememberedNeverChangesABundle(t *testing.T) {
	r, s := tc.Found(tc.Config("network: {provider: routed}"), 2)
	check := func(event string) {
		for name := range s.GetNodes() {
			if bundle.Hash(parts(r, s, name)) != bundle.Hash(parts(desired.NewResolver(r.SealingKeys()), s, name)) {
				t.Errorf("after %s, %s has a stale bundle", event, name)
			}
		}
	}
	check("init")
	s = tc.Apply(s, tc.Remove("w1"), tc.Enroll(s, tc.Worker("w1", 111)))
	check("a name was used again")
	s, _ = revise(t, r, s, tc.Config("network: {provider: routed}\nkubelet: {extraArgs: [--v=4]}"))
	s = tc.Apply(s, tc.Step(&storage.StepOperation{
		Id: 2, Step: &storage.StepOperation_Move_{Move: &storage.StepOperation_Move{Nodes: []string{"w2"}}},
	}))
	check("a node moved")
}

func TestCheckHostNamesWhatIsWrong(t *testing.T) {
	cluster := tc.Config("network: {provider: routed}\napiServer: {hosts: [192.0.2.9]}")
	for _, c := range []struct {
		name, addresses      string
		controller, loopback bool
		want                 string
	}{
		{name: "a.b-c", addresses: "192.0.2.1 2001:db8::1"},
		{name: "a", addresses: "192.0.2.9", controller: true},
		{name: "a", addresses: "127.0.0.2", loopback: true},
		{name: "Upper", addresses: "192.0.2.1", want: "valid node name"},
		{name: "a/b", addresses: "192.0.2.1", want: "valid node name"},
		{name: strings.Repeat("a", 64), addresses: "192.0.2.1", want: "valid node name"},
		{name: "a", want: "needs one IP"},
		{name: "a", addresses: "a.example", want: "needs one IP"},
		{name: "a", addresses: "192.0.2.1 192.0.2.2", want: "needs one IP"},
		{name: "a", addresses: "::ffff:192.0.2.1", want: "plain form"},
		{name: "a", addresses: "2001:DB8::1", want: "plain form"},
		{name: "a", addresses: "0.0.0.0", want: "can reach"},
		{name: "a", addresses: "127.0.0.2", want: "is a loopback"},
		{name: "a", addresses: "192.0.2.1", loopback: true, want: "is not a loopback"},
		{name: "a", addresses: "10.3.0.1", want: "service range"},
		{name: "a", addresses: "10.20.0.1", want: "is in the pod range"},
		{name: "a", addresses: "192.0.2.9", want: "apiServer.hosts"},
		{name: "a", addresses: "2001:db8::1", want: "routed network"},
		{name: "a", addresses: "2001:db8::1", controller: true, want: "first service range"},
	} {
		node := &storage.Node{Name: c.name, Addresses: strings.Fields(c.addresses)}
		if c.controller {
			node.Controller = &storage.Controller{}
		}
		if err := desired.CheckHost(cluster, node, c.loopback); (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

const ipv6First = `podCIDR: "fd00:20::/56,10.20.0.0/14", serviceCIDR: "fd00:3::/112,10.3.0.0/16"`

func TestAHostOfAnIPv6FirstClusterNeedsSuchAnAddressInAnyPlace(t *testing.T) {
	for _, provider := range []string{"routed", "flannel"} {
		cluster := tc.Config("network: {provider: " + provider + ", " + ipv6First + "}")
		for addresses, fits := range map[string]bool{"192.0.2.1 2001:db8::1": true, "2001:db8::1 192.0.2.1": true, "192.0.2.1": false} {
			for _, role := range []*storage.Controller{nil, {}} {
				err := desired.CheckHost(cluster, &storage.Node{Name: "a", Addresses: strings.Fields(addresses), Controller: role}, false)
				if (err == nil) != fits || !fits && !strings.Contains(err.Error(), "--address IPv4,IPv6") {
					t.Errorf("%s at %s, controller %t: got %v", provider, addresses, role != nil, err)
				}
			}
		}
	}
}

func TestCoreDNSGetsItsSecondPodWithTheSecondNodeThatCanRunIt(t *testing.T) {
	r, s := tc.Found(tc.Config("nodePools: [{name: gpu, taints: [{key: gpu, effect: NoSchedule}]}]"), 0)
	expect := func(event, want string) {
		t.Helper()
		addons := testca.Must(bundle.Open(parts(r, s, "c1"))).GetApplier().GetAddons()
		objects := addons[slices.IndexFunc(addons, func(a *pb.Addon) bool { return a.GetName() == "coredns" })].GetObjects()
		if deployment := string(objects[len(objects)-1]); !strings.Contains(deployment, `"replicas":`+want) {
			t.Errorf("%s: want %s replicas in %s", event, want, deployment)
		}
	}
	expect("alone", "1")
	reserved := tc.Worker("g1", 101)
	reserved.Pool = "gpu"
	s = tc.Apply(s, tc.Enroll(s, reserved))
	expect("with a tainted worker", "1")
	s = tc.Apply(s, tc.Enroll(s, tc.Worker("w1", 102)))
	expect("with a worker", "2")
	s = tc.Apply(s, tc.Remove("w1"))
	expect("after its removal", "1")
}
