package controlplane

import (
	"io"
	"os"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/backup"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/etcd"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/internal/nodename"
	"github.com/eyewall-k8s/eyewall/pkg/layout"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// Restore rebuilds a cluster from a backup, with this host as its only controller. It reads and
// checks the whole backup before it writes anything.
func Restore(host Host, path, passphrase string) (backup.Summary, error) {
	return RestoreFrom(host, func(etcd io.Writer) (backup.Summary, error) { return backup.ReadFile(path, passphrase, etcd) })
}

// RestoreFrom is Restore for any backup. It calls read twice, which must give the same one, as backup.Read does.
func RestoreFrom(host Host, read func(etcd io.Writer) (backup.Summary, error)) (backup.Summary, error) {
	if err := CheckEmpty(host.DataDir); err != nil {
		return backup.Summary{}, err
	}
	summary, err := read(io.Discard)
	if err != nil {
		return summary, err
	}
	resolver := desired.NewResolver(summary.Keys)
	cluster, err := resolver.Newest(summary.State)
	if err != nil {
		return summary, err
	}
	if err := nodename.CheckNew(host.Name); err != nil && summary.State.Node(host.Name) == nil {
		return summary, err
	}
	f, err := newFounder(host)
	if err != nil {
		return summary, err
	}
	if err := desired.CheckHost(cluster, f.record, desired.OnLoopback(summary.State)); err != nil {
		return summary, err
	}
	// Marked as started, etcd waits for the restored data instead of founding an empty cluster.
	f.record.Controller.Serving, f.record.Controller.Etcd = true, &storage.EtcdMember{Founder: true, Started: summary.HasEtcd}
	s, err := state.Refound(summary.State, f.record, cluster.MaxNodes(), identity.NewID(),
		"the cluster was restored from a backup on "+host.Name, time.Now())
	if err != nil {
		return summary, err
	}
	s.BackupTime = timestamppb.New(summary.Time)
	return summary, f.establish(s, resolver, func() error {
		if !summary.HasEtcd {
			return nil
		}
		return f.seedEtcd(read, s.GetLineage())
	})
}

// seedEtcd leaves etcd's data directory for this host's nodelet.
func (f *founder) seedEtcd(read func(io.Writer) (backup.Summary, error), lineage string) error {
	dir := dataDir(f.DataDir)
	snapshot, err := os.OpenFile(dir.path("etcd-snapshot.db"), os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(snapshot.Name())
	defer snapshot.Close()
	if _, err := read(snapshot); err != nil {
		return err
	}
	return etcd.Restore(snapshot.Name(), dir.path(layout.EtcdSeedDir), f.Name, render.EtcdPeerURL(desired.Addresses(f.record)[0]), lineage)
}
