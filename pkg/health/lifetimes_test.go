package health_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	"github.com/eyewall-k8s/eyewall/pkg/seal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// lifetimes describes the generations of a key, with a star on the current one. Times are relative to now.
func (f *fleet) lifetimes(name string) string {
	var all []string
	for _, key := range testca.Must(f.survey().KeyLifetimes()) {
		if key.GetName() != name {
			continue
		}
		text := fmt.Sprint(key.GetGeneration(), map[bool]string{true: "*"}[key.GetCurrent()])
		if end := key.GetEndTime(); end != nil && end.AsTime().Sub(f.now) > 365*24*time.Hour {
			text += " expires"
		} else if end != nil {
			text += " ends in " + end.AsTime().Sub(f.now).String()
		}
		if key.GetRotateTime() != nil {
			text += " scheduled"
		}
		if key.GetOperation() != 0 {
			text += fmt.Sprint(" in ", key.GetOperation())
		}
		all = append(all, text)
	}
	return strings.Join(all, ", ")
}

func TestLifetimesFollowARotation(t *testing.T) {
	for key, want := range map[string][]string{
		state.KubernetesCA: {
			"1* expires scheduled", "2 expires in 2, 1* expires in 2", "2* expires in 2, 1 expires in 2",
			"2* expires in 2, 1 ends in 1h0m0s in 2", "2* expires in 2, 1 expires in 2", "2* expires in 2", "2* expires scheduled",
		},
		state.ServiceAccountKey: {
			"1*", "2 in 2, 1* in 2", "2* in 2, 1 in 2", "2* in 2, 1 ends in 1h0m0s in 2", "2* in 2, 1 in 2", "2* in 2", "2*",
		},
		state.BootstrapToken: {"1* scheduled", "2 in 2, 1* in 2", "2* scheduled, 1 ends in 1h0m0s"},
		state.SealingKey:     {"1*", "1* in 2", "1*"},
	} {
		f := newFleet(t, 1)
		got := []string{f.lifetimes(key)}
		id := f.rotate(key, map[bool]*durationpb.Duration{true: durationpb.New(time.Hour)}[key != state.SealingKey])
		for f.phase(id) != "" {
			got = append(got, f.lifetimes(key))
			if f.catchUp(); f.survey().Decide(f.state.Operation(id)).Idle {
				f.now = f.now.Add(2 * time.Hour)
			}
			f.step(id)
		}
		if got = slices.Compact(append(got, f.lifetimes(key))); !slices.Equal(got, want) {
			t.Errorf("%s:\n got %q\nwant %q", key, got, want)
		}
	}
}

func TestAKeyThatWasTakenBackHasNoLifetime(t *testing.T) {
	f := newFleet(t, 1)
	id := f.rotate(state.EtcdCA, nil)
	f.step(id)
	f.control(id, abort)
	if f.reach(id, ""); f.lifetimes(state.EtcdCA) != "1* expires scheduled" {
		t.Errorf("got %s", f.lifetimes(state.EtcdCA))
	}
}

func TestLifetimesListAuthoritiesFirstWithTheTimesOfTheSchedule(t *testing.T) {
	f := newFleet(t, 1)
	var names []string
	for _, key := range testca.Must(f.survey().KeyLifetimes()) {
		names = append(names, key.GetName())
		if !slices.Contains(desired.Authorities(), key.GetName()) {
			continue
		}
		end := testca.Must(desired.Expiry(f.state, key.GetName()))
		if !key.GetEndTime().AsTime().Equal(end) || end.Sub(key.GetRotateTime().AsTime()) != health.AuthorityRenewal ||
			!key.GetCreateTime().AsTime().Equal(tc.Start()) {
			t.Errorf("got %v for a CA that expires at %s", key, end)
		}
	}
	if got := strings.Join(names, " "); got != "kubernetes etcd aggregation eyewall service-account encryption bootstrap-token sealing" {
		t.Errorf("got %s", got)
	}
}

// Its tool encrypted nothing, so it has inherited no such key.
func TestNothingIsScheduledDuringAnAdoption(t *testing.T) {
	founder := tc.Controller("c1", 1)
	record := &storage.Adoption{Tool: adoption.Kubeadm, Hosts: map[string]*storage.AdoptedHost{
		"c1": {Role: founder.GetRole(), Addresses: founder.GetAddresses(), EtcdPeerUrl: "https://192.0.2.1:2380"},
	}}
	c := tc.Config("network: {provider: none}\ncomponents: {coredns: {enable: false}, kubeProxy: {enable: false}}")
	f := &fleet{T: t, resolver: desired.NewResolver(seal.Generate()), now: tc.Start()}
	admin := identity.Identity{Role: identity.Admin, Name: "admin", ID: "admin"}
	f.state = testca.Must(f.resolver.Inherit(c, founder, admin, desired.Inheritance{Record: record}, f.now))
	for key, want := range map[string]string{state.KubernetesCA: "1* expires", state.EncryptionKey: "1*", state.BootstrapToken: "1*"} {
		if got := f.lifetimes(key); got != want {
			t.Errorf("%s: got %q, want %q", key, got, want)
		}
	}
}

func TestCertificatesAreGroupedWithTheMostUrgentFirst(t *testing.T) {
	f := newFleet(t, 13)
	give := func(node, component, path string, days int) *pb.CertificateStatus {
		c := &pb.CertificateStatus{
			Node: node, Component: component, Path: path, State: pb.CertificateState_CERTIFICATE_STATE_SERVED,
			ExpireTime: timestamppb.New(f.now.AddDate(0, 0, days)),
		}
		f.heard.report(node).Certificates = append(f.heard.report(node).Certificates, c)
		return c
	}
	give("c1", "kubelet", "/serving", 99).State = pb.CertificateState_CERTIFICATE_STATE_STALE
	give("c1", "etcd", "/peer", 1)
	for i := 1; i <= 13; i++ {
		give(fmt.Sprint("w", i), "kubelet", "/serving", 50-i)
	}
	f.heard["id-w13"] = health.Observation{Report: f.heard.report("w13")}
	groups := func(search string) (all []string) {
		for _, group := range f.survey().CertificateGroups(search) {
			text := fmt.Sprint(group.GetCount(), " ", group.GetFirst()[0].GetPath())
			for _, c := range group.GetFirst() {
				text += " " + c.GetNode()
			}
			all = append(all, text)
		}
		return all
	}
	const peers, kubelets = "1 /peer c1", "13 /serving c1 w12 w11 w10 w9 w8 w7 w6 w5 w4"
	for search, want := range map[string][]string{
		"": {peers, kubelets}, "etcd": {peers}, "/serv": {kubelets}, "w1": {"4 /serving w12 w11 w10 w1"}, "w13": nil,
	} {
		if got := groups(search); !slices.Equal(got, want) {
			t.Errorf("search %q: got %q, want %q", search, got, want)
		}
	}

	for i := range 200 {
		give("w1", "a", fmt.Sprint("/made-up-", i), 1)
	}
	if got := groups(""); len(got) != 100 || !slices.Equal(got[98:], []string{peers, kubelets}) {
		t.Errorf("beside what a worker makes up, there are %d groups, which end with %q", len(got), got[len(got)-2:])
	}
}

func TestOnlyAddonsRepairsAreListedWithThemNewestFirst(t *testing.T) {
	f := newFleet(t, 1)
	f.heard.report("c1").Repairs = []*pb.Repair{{Addon: "a", Object: "older"}, {Object: "a file"}, {Addon: "b", Object: "newer"}}
	if addons, repairs := f.survey().Addons(); len(addons) != 1 || len(repairs) != 2 || repairs[0].GetObject() != "newer" {
		t.Errorf("got %v and %v", addons, repairs)
	}
	f.heard.applier().ApiError = "refused"
	if addons, _ := f.survey().Addons(); addons != nil {
		t.Errorf("while Kubernetes does not answer, got %v", addons)
	}
}
