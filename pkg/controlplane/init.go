package controlplane

import (
	"errors"
	"fmt"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/layout"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/seal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	"github.com/eyewall-k8s/eyewall/pkg/store"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// ErrExists says that a data directory holds a cluster already.
var ErrExists = errors.New("already holds a cluster")

// Host says who a new controller is.
type Host struct {
	DataDir   string
	Name      string
	Addresses []string
	Port      uint16
}

// CheckEmpty refuses a data directory that holds a cluster, with an error that wraps ErrExists.
func CheckEmpty(dir string) error {
	held, err := dataDir(dir).holdsCluster()
	if held {
		return fmt.Errorf("%s %w; start it with `controlplane-d run`, or change it with `ctl apply`", dir, ErrExists)
	}
	return err
}

// Init creates a cluster with this host as its first controller. It writes nothing until all is made.
func Init(host Host, cluster *config.Cluster) error {
	holders := []struct {
		file    string
		who     identity.Identity
		key     []byte
		request pki.Request
	}{
		{file: credentialsFile, who: identity.Identity{Role: identity.Controller, Name: host.Name}},
		{file: layout.EnrolmentFile, who: identity.Identity{Role: identity.Node, Name: host.Name}},
		{file: layout.AdminFile, who: identity.Identity{Role: identity.Admin, Name: "admin", ID: identity.NewID()}},
	}
	for i := range holders {
		var err error
		if holders[i].key, holders[i].request, err = pki.NewKeyAndRequest(); err != nil {
			return err
		}
	}
	controller, nodelet, admin := &holders[0], &holders[1], &holders[2]
	founder := &storage.Node{
		Id: identity.NewID(), Name: host.Name, Role: pb.NodeRole_NODE_ROLE_CONTROLLER, Addresses: host.Addresses, KeyHash: nodelet.request.KeyHash,
		Controller: &storage.Controller{Port: uint32(host.Port), KeyHash: controller.request.KeyHash},
	}
	controller.who.ID, nodelet.who.ID = founder.GetId(), founder.GetId()

	now, resolver := time.Now(), desired.NewResolver(seal.Generate())
	s, err := resolver.Found(cluster, founder, admin.who, now)
	if err != nil {
		return err
	}

	dir := dataDir(host.DataDir)
	lock, err := dir.claim()
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := CheckEmpty(host.DataDir); err != nil {
		return err
	}
	for _, holder := range holders {
		certificate, err := resolver.SignIdentity(s, holder.who, holder.request, now)
		if err != nil {
			return err
		}
		credentials := &identity.Credentials{
			Cluster: cluster.Name, Servers: s.Servers(),
			CA: string(desired.Trusted(s, state.EyewallCA)), Certificate: string(certificate), Key: string(holder.key),
		}
		if err := dir.writeCredentials(holder.file, host.complete(credentials, holder.who.Role)); err != nil {
			return err
		}
	}
	if err := dir.writeSealingKeys(resolver.SealingKeys()); err != nil {
		return err
	}
	return store.Create(dir.path(raftDir), store.Member{ID: founder.GetId(), Address: state.ServerAddress(founder)}, s)
}

// complete adds what a daemon must remember of its host.
func (h Host) complete(credentials *identity.Credentials, role identity.Role) *identity.Credentials {
	if role == identity.Controller || role == identity.Node {
		credentials.Addresses = h.Addresses
	}
	if role == identity.Controller {
		credentials.Port = int(h.Port)
	}
	return credentials
}
