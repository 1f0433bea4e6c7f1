package controlplane

import (
	"context"
	"errors"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	"github.com/eyewall-k8s/eyewall/pkg/store"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// startWait covers a controlplane-d that has only just been started.
const startWait = 10 * time.Second

// AdminCredentials returns fresh credentials for ctl, whether this controller runs or not.
func AdminCredentials(ctx context.Context, directory string) (*identity.Credentials, error) {
	key, csr, err := pki.NewKeyAndCSR()
	if err != nil {
		return nil, err
	}
	dir := dataDir(directory)
	own, err := dir.readController()
	if err != nil {
		return nil, err
	}
	signed, err := dir.signAdmin(csr)
	if errors.Is(err, errRunning) {
		conn := rpc.NewConn([]string{own.address}, own.clientTLS, startWait)
		defer conn.Close()
		signed, err = pb.NewPeerServiceClient(conn).SignAdmin(ctx, &pb.SignAdminRequest{Csr: csr})
	}
	if err != nil {
		return nil, err
	}
	return &identity.Credentials{
		Cluster: own.credentials.Cluster, Servers: signed.GetServers(),
		CA: string(signed.GetCa()), Certificate: string(signed.GetCertificate()), Key: string(key),
	}, nil
}

// signAdmin does what the running daemon would.
func (d dataDir) signAdmin(csr []byte) (*pb.SignAdminResponse, error) {
	lock, own, err := d.open()
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	s, err := store.Read(d.path(raftDir))
	if err != nil {
		return nil, err
	}
	if !s.Exists() {
		return nil, errors.New("this controller has not yet received the cluster's state; start `controlplane-d run` first")
	}
	request, err := pki.ParseRequest(csr)
	if err != nil {
		return nil, err
	}
	certificate, err := desired.NewResolver(own.keys).SignIdentity(s, desired.Admin(s), request, time.Now())
	return &pb.SignAdminResponse{Certificate: certificate, Servers: s.Servers(), Ca: desired.Trusted(s, state.EyewallCA)}, err
}
