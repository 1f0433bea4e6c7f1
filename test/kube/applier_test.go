package kube

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/kube"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// applier is a running kube.Applier with a host of its own.
type applier struct {
	*kube.Applier
	c        *cluster
	root     string
	user     string
	endpoint *pb.Endpoint
	version  bundle.Version
	stop     func()
}

func (c *cluster) newApplier() *applier {
	a := &applier{c: c, root: c.TempDir(), version: bundle.Version{Epoch: 1}}
	a.endpoint = &pb.Endpoint{Url: c.server.url(), CaFile: "/pki/ca.crt", CertificateFile: "/pki/applier.pem"}
	writeFile(filepath.Join(a.root, a.endpoint.GetCaFile()), c.server.ca.pem)
	a.renew()
	a.Applier = kube.NewApplier(a.root, slog.New(slog.NewTextHandler(c.Output(), nil)))
	ctx, cancel := context.WithCancel(c.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := a.Run(ctx); err != nil {
			c.Errorf("Run: %v", err)
		}
	})
	a.stop = func() {
		cancel()
		running.Wait()
	}
	c.Cleanup(a.stop)
	return a
}

// renew replaces the certificate with one for a new user, whom the audit log tells from the old.
func (a *applier) renew() {
	a.user = rand.Text()
	writeFile(filepath.Join(a.root, a.endpoint.GetCertificateFile()), a.c.server.ca.issue(a.user, "system:masters", "appliers"))
}

// writes counts the requests to change something that the apiserver has had from the current certificate.
func (a *applier) writes() int {
	return bytes.Count(must(os.ReadFile(a.c.server.path("audit.log"))), []byte(`"username":"`+a.user+`"`))
}

// setWork hands over the next bundle.
func (a *applier) setWork(work *pb.Applier) {
	a.version.Serial++
	work.Apiserver = a.endpoint
	a.Set(a.version, work)
}

func (a *applier) set(addons ...*pb.Addon) { a.setWork(&pb.Applier{Addons: addons}) }

// apply sets addons and waits until they are applied and all others are gone.
func (a *applier) apply(addons ...*pb.Addon) {
	a.c.Helper()
	a.set(addons...)
	a.await("all applied", func(s *pb.ApplierStatus) bool {
		return s.GetApiError() == "" && len(s.GetAddons()) == len(addons) &&
			!slices.ContainsFunc(s.GetAddons(), func(addon *pb.AddonStatus) bool { return addon.GetState() != applied })
	})
}

// await looks only when Changed fires, so every test also checks that it does.
func (a *applier) await(what string, done func(*pb.ApplierStatus) bool) {
	a.c.Helper()
	began, deadline := time.Now(), time.After(startTimeout)
	for !done(a.Status()) {
		select {
		case <-a.Changed():
		case <-deadline:
			a.c.Fatalf("never saw %s; the status is %v", what, a.Status())
		}
	}
	a.c.Logf("after %s: %s", time.Since(began).Round(time.Millisecond), what)
}

func addonIn(s *pb.ApplierStatus, name string) *pb.AddonStatus {
	for _, addon := range s.GetAddons() {
		if addon.GetName() == name {
			return addon
		}
	}
	return nil
}

func (a *applier) addon(name string) *pb.AddonStatus { return addonIn(a.Status(), name) }

func (a *applier) awaitAddon(name string, state pb.AddonState, message string) {
	a.c.Helper()
	a.await(fmt.Sprintf("%s %s %q", name, state, message), func(s *pb.ApplierStatus) bool {
		addon := addonIn(s, name)
		return addon.GetState() == state && strings.Contains(addon.GetMessage(), a.c.expand(message))
	})
}

func (a *applier) awaitAvailable(name string) {
	a.c.Helper()
	a.await(name+" available", func(s *pb.ApplierStatus) bool {
		return addonIn(s, name).GetAvailable() && addonIn(s, name).GetMessage() == ""
	})
}

// repairs checks that drift is undone in time, and recorded as one Repair.
func (a *applier) repairs(object, detail string, drift func(), undone func() bool) {
	a.c.Helper()
	began := time.Now()
	drift()
	var since []*pb.Repair
	a.c.within(promise, "repair of "+object+" that "+detail, func() bool {
		since = slices.DeleteFunc(a.Repairs(), func(r *pb.Repair) bool { return r.GetTime().AsTime().Before(began) })
		return len(since) > 0 && undone()
	})
	if len(since) != 1 || since[0].GetObject() != a.c.expand(object) || !strings.Contains(since[0].GetDetail(), detail) {
		a.c.Errorf("repairs are %v, want one of %s saying %q", since, object, detail)
	}
}
