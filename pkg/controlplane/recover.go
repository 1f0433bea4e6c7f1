package controlplane

import (
	"context"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	"github.com/eyewall-k8s/eyewall/pkg/store"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Recover makes this stopped controller the only member of raft and, once it runs, of etcd. It calls
// confirm with the controllers that it would drop. The old raft data is kept beside the new.
func Recover(ctx context.Context, directory string, confirm func(dropped []string) error) error {
	dir := dataDir(directory)
	lock, own, err := dir.open()
	if err != nil {
		return err
	}
	defer lock.Close()
	s, err := store.Read(dir.path(raftDir))
	if err != nil {
		return err
	}
	self := s.Node(own.self.Name)
	if self.GetId() != own.self.ID || state.Leaving(self) {
		return fmt.Errorf("%s is not a full controller in its own copy of the state; recover another, or restore a backup", own.self.Name)
	}
	if !state.VotesInEtcd(self) && s.EtcdHasRun() {
		return fmt.Errorf("%s never became a full etcd member, so it has no data to recover; recover another controller, or restore a backup",
			own.self.Name)
	}
	dropped, err := checkOthersGone(ctx, s, own)
	if err != nil {
		return err
	}
	if err := confirm(dropped); err != nil {
		return err
	}

	survivor := proto.CloneOf(self)
	survivor.Controller.Serving, survivor.Controller.Setback = true, nil
	if state.VotesInEtcd(self) {
		survivor.Controller.Etcd.SoleSurvivor = s.EtcdHasRun() || !self.GetController().GetEtcd().GetFounder()
	} else {
		survivor.Controller.Etcd = &storage.EtcdMember{Founder: true}
	}
	reason := "the cluster was recovered on " + self.GetName() + " without it"
	if s, err = state.Refound(s, survivor, 0, identity.NewID(), reason, time.Now()); err != nil {
		return err
	}
	if err := dir.draftRaft(s, survivor); err != nil {
		return err
	}
	return dir.replaceRaft()
}

// checkOthersGone refuses while enough controllers answer to form a quorum, with or without this one.
func checkOthersGone(ctx context.Context, s state.State, own *controller) (others []string, err error) {
	var alive []string
	for _, node := range s.Controllers() {
		if node.GetId() == own.self.ID {
			continue
		}
		others = append(others, node.GetName())
		conn := rpc.NewConn([]string{state.ServerAddress(node)}, own.clientTLS, time.Second)
		probing, cancel := context.WithTimeout(ctx, peerWait)
		_, err := pb.NewPeerServiceClient(conn).Probe(probing, &pb.ProbeRequest{})
		cancel()
		_ = conn.Close()
		if rpc.IsRemoved(err) {
			return nil, fmt.Errorf("%s says that %w; recovering here would make a second cluster", node.GetName(), err)
		}
		if err == nil {
			alive = append(alive, node.GetName())
		}
	}
	switch total := len(others) + 1; {
	case total == 1:
		return nil, fmt.Errorf("%s is the only controller already, so there is nothing to recover; start it with `controlplane-d run`",
			own.self.Name)
	case len(alive)+1 > total/2:
		return nil, fmt.Errorf("quorum is not lost: %s still answers, which with this controller makes a majority. "+
			"Start this one, and remove the dead with `ctl node remove`. "+
			"If it is etcd's majority that is gone, stop controlplane-d on the others first",
			strings.Join(alive, " and "))
	}
	return others, nil
}
