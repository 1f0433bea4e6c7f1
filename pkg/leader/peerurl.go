package leader

import (
	"context"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/etcd"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
)

// checkPeerURL looks once in a term, since only a controller that is stopped can be given another address.
func (t *Term) checkPeerURL(ctx context.Context) {
	for warned := false; watch.Sleep(ctx, t.untilTick()); {
		s := t.Store.State()
		voters := etcdVoters(s)
		if len(voters) != 1 || s.Adopting() {
			return
		}
		if !s.EtcdHasRun() {
			continue
		}
		if seen := t.Survey().Node(voters[0].GetName()); seen == nil || !seen.Applied || !seen.Runs(bundle.Etcd) {
			continue
		}
		err := t.askForPeerURL(t.patientWith(ctx, bundle.Etcd, voters...), s)
		if err == nil || ctx.Err() != nil {
			return
		}
		if !warned {
			t.Log.Warn("cannot check etcd's peer URL yet", "error", err)
		}
		warned = true
	}
}

func (t *Term) askForPeerURL(ctx context.Context, s state.State) error {
	client, err := t.dialEtcd(s, etcdVoters(s)...)
	if err != nil {
		return err
	}
	defer client.Close()
	members, err := client.Members(ctx)
	if err != nil {
		return err
	}
	return t.mendPeerURL(ctx, s, client, members)
}

// mendPeerURL tells a sole member where it now is. etcd keeps the URL in its data, whatever its flags say, and gives it to each newcomer.
func (t *Term) mendPeerURL(ctx context.Context, s state.State, client *etcd.Client, members []etcd.Member) error {
	voters := etcdVoters(s)
	if len(voters) != 1 || len(members) != 1 || members[0].PeerURL == peerURL(voters[0]) {
		return nil
	}
	if err := client.SetPeerURL(ctx, members[0], peerURL(voters[0])); err != nil {
		return err
	}
	t.Log.Info("changed etcd's peer URL", "from", members[0].PeerURL, "to", peerURL(voters[0]))
	return nil
}
