package controlplane

import (
	"os"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/layout"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Host says who a new controller is.
type Host struct {
	DataDir   string
	Name      string
	Addresses []string
	Port      uint16
}

// founder is the one controller of a cluster that is being created or restored.
type founder struct {
	Host
	record                     *storage.Node
	controller, nodelet, admin keyPair
}

type keyPair struct {
	key     []byte
	request pki.Request
}

func newFounder(host Host) (f *founder, err error) {
	f = &founder{Host: host}
	for _, pair := range []*keyPair{&f.controller, &f.nodelet, &f.admin} {
		if pair.key, pair.request, err = pki.NewKeyAndRequest(); err != nil {
			return nil, err
		}
	}
	f.record = &storage.Node{
		Id: identity.NewID(), Name: host.Name, Role: pb.NodeRole_NODE_ROLE_CONTROLLER, Pool: config.ControllerPool,
		Addresses: host.Addresses, KeyHash: f.nodelet.request.KeyHash,
		Controller: &storage.Controller{Port: uint32(host.Port), KeyHash: f.controller.request.KeyHash},
	}
	return f, nil
}

// establish fills the data directory, calling more for what else goes there. Until its last step
// the directory holds no cluster, and another attempt starts afresh.
func (f *founder) establish(s state.State, resolver *desired.Resolver, more func() error) error {
	dir := dataDir(f.DataDir)
	lock, err := dir.claim()
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := CheckEmpty(f.DataDir); err != nil {
		return err
	}
	if err := os.RemoveAll(dir.path(layout.EtcdSeedDir)); err != nil {
		return err
	}
	if err := more(); err != nil {
		return err
	}

	for _, holder := range []struct {
		file string
		who  identity.Identity
		keyPair
		identity.Credentials
	}{
		{credentialsFile, identity.Identity{Role: identity.Controller, Name: f.Name, ID: f.record.GetId()}, f.controller, identity.Credentials{
			Addresses: f.Addresses, Port: int(f.Port),
		}},
		{
			layout.EnrolmentFile, identity.Identity{Role: identity.Node, Name: f.Name, ID: f.record.GetId()}, f.nodelet,
			identity.Credentials{Addresses: f.Addresses},
		},
		{layout.AdminFile, desired.Admin(s), f.admin, identity.Credentials{}},
	} {
		certificate, err := resolver.SignIdentity(s, holder.who, holder.request, time.Now())
		if err != nil {
			return err
		}
		holder.Cluster, holder.Servers = s.GetClusterName(), s.Servers()
		holder.CA, holder.Certificate, holder.Key = string(desired.Trusted(s, state.EyewallCA)), string(certificate), string(holder.key)
		if err := dir.writeCredentials(holder.file, &holder.Credentials); err != nil {
			return err
		}
	}
	if err := dir.writeSealingKeys(resolver.SealingKeys()); err != nil {
		return err
	}
	if err := dir.draftRaft(s, f.record); err != nil {
		return err
	}
	return dir.commitRaft()
}
