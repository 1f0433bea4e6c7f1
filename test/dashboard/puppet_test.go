package dashboard

import (
	"context"
	"log/slog"
	"math"
	"path/filepath"
	"sync"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/enroll"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/uplink"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

// hostile would run or load something wherever it is not escaped: in text, in an attribute, or in a log.
const hostile = `"></pre><img class=planted src=x onerror=window.planted=1><script class=planted>window.planted=1</script>`

// puppet is a worker that enrols and streams as nodelet does, and reports what the test tells it to: the faults that a host
// with no kubelet cannot have, and what a host in other hands could say.
type puppet struct {
	report watch.Value[*pb.Report]

	mu   sync.Mutex
	held uplink.Held
	// edit changes each report from that of a host where all is well.
	edit func(*pb.Report)
}

func startPuppet(t *testing.T, c *loopback.Cluster, server string) *puppet {
	token, err := identity.ParseJoinToken(c.Token(t, "worker"))
	check(t, err)
	path := filepath.Join(c.Dir, "w3.yaml")
	join, err := enroll.Begin(t.Context(), enroll.Request{
		Servers: []string{server}, Token: token, Name: "w3", Addresses: []string{c.Address(200)}, CredentialsPath: path, Waiting: func(error) {},
	})
	check(t, err)
	_, err = join.Finish(t.Context())
	check(t, err)
	check(t, join.Close())
	credentials, err := identity.ReadCredentials(path)
	check(t, err)
	p := &puppet{}
	p.say(nil)
	link, err := uplink.New(credentials, nil, p, slog.New(slog.DiscardHandler))
	check(t, err)
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _, _ = link.Run(ctx), link.Close() })
	t.Cleanup(func() {
		stop()
		running.Wait()
	})
	return p
}

func (p *puppet) Held() uplink.Held {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.held
}

func (p *puppet) Report() (*pb.Report, <-chan struct{}) { return p.report.Watch() }

func (*puppet) Disconnected() {}

func (*puppet) ReadLog(*pb.LogRequest) ([]string, error) {
	return []string{hostile, "logging in with " + password, "TOKEN=" + variable, undone, "a line that reads \u202ebackwards"}, nil
}

func (p *puppet) Hold(held uplink.Held) { p.update(func() { p.held = held }) }

// say sets the edit. nil makes all well.
func (p *puppet) say(edit func(*pb.Report)) { p.update(func() { p.edit = edit }) }

// stall keeps the next wave that it is in from passing, until say is called. It returns the hash of the bundle that it stays at.
func (p *puppet) stall() (before string) {
	before = p.report.Get().GetAppliedHash()
	p.say(func(r *pb.Report) {
		if r.GetAppliedHash() != before {
			r.AppliedHash, r.ApplyError, r.Working = before, "Downloading the kubelet", true
		}
	})
	return before
}

func (p *puppet) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	report := &pb.Report{
		BundleFormat: math.MaxUint32, AppliedHash: bundle.Hash(p.held.Bundle.GetParts()), TokenId: p.held.Spec.GetKubelet().GetTokenId(),
		NodeletVersion: "puppet", FilesOnly: true, Components: []*pb.ComponentStatus{{Name: bundle.Runtime, Healthy: true}},
	}
	if p.edit != nil {
		p.edit(report)
	}
	p.report.Set(report)
}
