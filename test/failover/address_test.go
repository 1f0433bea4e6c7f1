package failover

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/layout"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

func TestASoleControllerGetsANewAddress(t *testing.T) {
	c := newCluster(t, bundle.Etcd)
	c1 := c.found(t, "")
	early, late := c.worker(t, "w1", c1.Server()), c.worker(t, "w2", c1.Server())
	c.Converge(t, 3)
	c1.put(t, "before", "the move")
	c.settle(t, c1)
	change := func(address string) loopback.Result {
		return c1.RunControlPlane("change-address", "--address", address)
	}
	former, second, third := c1.Server(), c.Address(200), c.Address(201)

	change(second).Fails(t, "stop it first")
	c1.Nodelet.Stop(t)
	c1.ControlPlane.Stop(t)
	late.Nodelet.Stop(t)
	change(early.Address).Fails(t, "the worker w1 holds")
	change(c1.Address).OK(t).Prints(t, "nothing was changed")

	t.Log("a change that was cut short is finished by the next")
	own := filepath.Join(c1.DataDir(), "controller.yaml")
	before := expect.File(t, own)
	change(second).OK(t).Prints(t, "c1 is now at "+second)
	if err := os.WriteFile(own, []byte(before), 0o600); err != nil {
		t.Fatal(err)
	}
	c1.RunControlPlane("run").Fails(t, "interrupted", "change-address --address "+second)
	change(second).OK(t).Prints(t, "c1 is now at "+second)

	t.Log("workers, and a ctl, that know only the first of three addresses follow by themselves")
	change(third).OK(t)
	c1.Address = third
	c1.StartControlPlane(t)
	c1.StartNodelet(t)
	c.Status(t)
	c.Ctl("--config", filepath.Join(c1.DataDir(), layout.AdminFile), "audit").OK(t).Prints(t, "to "+third)
	c1.expectValue(t, "before", "the move")
	c.AwaitStatus(t, "c1 and w1 have followed", func(s *pb.Status) bool { return s.GetNodes().GetConverged() == 2 })
	late.StartNodelet(t)
	loopback.Eventually(t, "the former address is closed", func() error {
		if conn, err := (&net.Dialer{}).DialContext(t.Context(), "tcp", former); err == nil {
			return errors.Join(errors.New("it is open"), conn.Close())
		}
		return nil
	})
	late.Nodelet.Stop(t)
	late.StartNodelet(t)
	c.setMaxPods(t, late, 70)

	loopback.Eventually(t, "etcd has the new peer URL", func() error {
		return c1.askEtcd(t.Context(), func(ctx context.Context, client *clientv3.Client) error {
			list, err := client.MemberList(ctx)
			if err == nil && !slices.Equal(list.Members[0].PeerURLs, []string{"https://" + third + ":2380"}) {
				err = fmt.Errorf("its members are %v", list.Members)
			}
			return err
		})
	})

	t.Log("with a second controller it is refused")
	c.enrol(t, "c2", c1)
	c1.ControlPlane.Stop(t)
	change(second).Fails(t, "not the only controller", "c2")
}
