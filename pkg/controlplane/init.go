package controlplane

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/internal/nodename"
	"github.com/eyewall-k8s/eyewall/pkg/layout"
	"github.com/eyewall-k8s/eyewall/pkg/seal"
	"github.com/eyewall-k8s/eyewall/pkg/secrets"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// peerWait is how long init gives a peer to answer. It cannot wait for peers that are still booting.
const peerWait = 3 * time.Second

// ErrExists says that a data directory holds a cluster already.
var ErrExists = errors.New("already holds a cluster")

// CheckEmpty refuses a data directory that holds a cluster, with an error that wraps ErrExists.
func CheckEmpty(dir string) error {
	held, err := dataDir(dir).holdsCluster()
	if held {
		return fmt.Errorf("%s %w; start it with `controlplane-d run`, or change it with `ctl apply`", dir, ErrExists)
	}
	return err
}

// CheckNoCluster looks for signs that a cluster exists although the data directory is empty, as it
// is on a controller that was wiped and runs its boot script again. servers are the other controllers.
func CheckNoCluster(ctx context.Context, host Host, servers []string) error {
	const fix = "To bring this host back, remove it with `ctl node remove`, run `nodelet reset`, and use `controlplane-d join`"
	for _, server := range servers {
		if isController(ctx, server) {
			return fmt.Errorf("the controller at %s already holds a cluster, and init would found a second. %s", server, fix)
		}
	}
	absolute, err := filepath.Abs(host.DataDir)
	if err != nil {
		return err
	}
	// Controllers on loopback share a machine, whose own nodelet says nothing about them.
	root, standard := strings.CutSuffix(absolute, layout.ControlPlaneDir)
	if !standard {
		root = ""
	}
	if standard || !desired.Addresses(&storage.Node{Addresses: host.Addresses})[0].IsLoopback() {
		if entries, _ := os.ReadDir(root + layout.NodeletDir); len(entries) > 0 {
			return fmt.Errorf("this host's nodelet already belongs to a cluster, and init would found a second. %s. "+
				"To start afresh, run `nodelet reset` first", fix)
		}
	}
	return nil
}

// isController reads the certificate at an address. It trusts nothing and sends nothing, and a false
// claim can only make init refuse.
func isController(ctx context.Context, address string) bool {
	ctx, cancel := context.WithTimeout(ctx, peerWait)
	defer cancel()
	conn, err := (&tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true, NextProtos: []string{"h2"}}}).DialContext(ctx, "tcp", address)
	if err != nil {
		return false
	}
	defer conn.Close()
	return slices.Contains(conn.(*tls.Conn).ConnectionState().PeerCertificates[0].DNSNames, identity.ServerName)
}

// Init creates a cluster with this host as its first controller. It writes nothing until all is made.
// given, unless it is nil, has the CA, the tokens and the admin of `ctl secrets generate`.
func Init(host Host, cluster *config.Cluster, given *secrets.Secrets) error {
	if err := nodename.CheckNew(host.Name); err != nil {
		return err
	}
	f, err := newFounder(host)
	if err != nil {
		return err
	}
	admin := identity.Identity{Role: identity.Admin, Name: desired.AdminName, ID: identity.NewID()}
	if given != nil {
		admin.ID = given.AdminID
	}
	now, resolver := time.Now(), desired.NewResolver(seal.Generate())
	s, err := resolver.Found(cluster, f.record, admin, now)
	if err == nil && given != nil {
		err = resolver.Adopt(s, []byte(given.CACertificate), []byte(given.CAKey), given.JoinTokens(now), now)
		if record := given.DurableAdmin.Record(now); record != nil {
			s.Access[record.GetName()] = record
		}
	}
	if err != nil {
		return err
	}
	return f.establish(s, resolver, func() error { return nil })
}
