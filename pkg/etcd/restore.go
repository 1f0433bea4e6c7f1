package etcd

import (
	"fmt"

	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.uber.org/zap"
)

// revisionBump puts the restored revision past any that a client has seen, and marking the rest as
// compacted makes every watcher list again. Otherwise caches would keep objects from the lost future.
const revisionBump = 1_000_000_000

// Restore makes dataDir the data directory of a new one-member cluster that holds a snapshot.
// Clusters restored with different tokens do not mistake each other's members for their own.
func Restore(snapshotPath, dataDir, name, peerURL, token string) error {
	err := snapshot.NewV3(zap.NewNop()).Restore(snapshot.RestoreConfig{
		SnapshotPath: snapshotPath, OutputDataDir: dataDir,
		Name: name, PeerURLs: []string{peerURL}, InitialCluster: name + "=" + peerURL, InitialClusterToken: token,
		RevisionBump: revisionBump, MarkCompacted: true,
	})
	if err != nil {
		return fmt.Errorf("restore the etcd snapshot: %w", err)
	}
	return nil
}
