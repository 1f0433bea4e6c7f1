// Package controlplane wires controlplane-d together: it creates, joins, restores or recovers a
// cluster in a data directory, and serves it.
package controlplane

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/eyewall-k8s/eyewall/pkg/disk"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/seal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	"github.com/eyewall-k8s/eyewall/pkg/store"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

const (
	credentialsFile = "controller.yaml"
	sealingFile     = "sealing-keys.json"
	// raftDir is made last, by renaming raftDraft, so a data directory that has it has everything.
	raftDir   = "raft"
	raftDraft = "raft.draft"
	// lineageFile lies in raftDir, so that the two change together.
	lineageFile = "lineage"
	// removedFile holds the reason why the controller is no longer in the cluster.
	removedFile = "removed"
	// formerFile lists where the controller served before its address changed, until every node has followed.
	formerFile = "former-servers"
)

var errRunning = errors.New("another controlplane-d is using")

// dataDir is a controller's data directory.
type dataDir string

// controller is what a data directory says of its controller.
type controller struct {
	credentials          *identity.Credentials
	wallet               *identity.Wallet
	self                 identity.Identity
	address, lineage     string
	serverTLS, clientTLS *tls.Config
	keys                 *seal.Keys
}

func (d dataDir) path(names ...string) string {
	return filepath.Join(append([]string{string(d)}, names...)...)
}

func (d dataDir) holdsCluster() (bool, error) {
	_, err := os.Stat(d.path(raftDir))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// claim creates the directory, for its owner alone, and locks it.
func (d dataDir) claim() (io.Closer, error) {
	if err := errors.Join(os.MkdirAll(filepath.Dir(d.path()), 0o755), os.MkdirAll(d.path(), 0o700)); err != nil {
		return nil, fmt.Errorf("create the data directory; run as root, or choose another with --data-dir: %w", err)
	}
	lock, err := disk.Lock(d.path())
	if errors.Is(err, disk.ErrLocked) {
		return nil, fmt.Errorf("%w %s; stop it first", errRunning, d)
	}
	return lock, err
}

// open locks a directory that holds a cluster, and reads its controller.
func (d dataDir) open() (io.Closer, *controller, error) {
	own, err := d.readController()
	if err != nil {
		return nil, nil, err
	}
	lock, err := d.claim()
	return lock, own, err
}

func (d dataDir) readController() (*controller, error) {
	if held, err := d.holdsCluster(); !held {
		return nil, errors.Join(err,
			fmt.Errorf("%s holds no cluster; run `controlplane-d init` or `controlplane-d join` first, or check --data-dir", d))
	}
	if err := d.removed(); err != nil {
		return nil, err
	}
	credentials, err := identity.ReadCredentials(d.path(credentialsFile))
	if err != nil {
		return nil, err
	}
	own := &controller{credentials: credentials}
	var selfErr, serverErr, clientErr, keysErr error
	own.self, selfErr = credentials.Identity()
	own.serverTLS, serverErr = credentials.ServerTLS()
	own.wallet, clientErr = identity.NewWallet(credentials)
	own.clientTLS = own.wallet.ClientTLS()
	own.keys, keysErr = d.readSealingKeys()
	lineage, lineageErr := os.ReadFile(d.path(raftDir, lineageFile))
	if err := errors.Join(selfErr, serverErr, clientErr, keysErr, lineageErr); err != nil {
		return nil, err
	}
	if own.self.Role != identity.Controller || len(credentials.Addresses) == 0 {
		return nil, fmt.Errorf("%s does not hold a controller's credentials", d.path(credentialsFile))
	}
	own.address, own.lineage = net.JoinHostPort(credentials.Addresses[0], strconv.Itoa(credentials.Port)), strings.TrimSpace(string(lineage))
	return own, nil
}

// removed returns nil while the controller is in the cluster.
func (d dataDir) removed() error {
	if reason, _ := os.ReadFile(d.path(removedFile)); len(reason) > 0 {
		return fmt.Errorf("%s. To use this host again, run `nodelet reset`, empty %s and join", reason, d)
	}
	return nil
}

func (d dataDir) writeCredentials(name string, credentials *identity.Credentials) error {
	return disk.WritePrivate(d.path(name), credentials.Marshal())
}

func (d dataDir) writeSealingKeys(keys *seal.Keys) error {
	data, err := keys.Marshal()
	if err != nil {
		return err
	}
	return disk.WritePrivate(d.path(sealingFile), data)
}

func (d dataDir) readSealingKeys() (*seal.Keys, error) {
	data, err := os.ReadFile(d.path(sealingFile))
	if err != nil {
		return nil, fmt.Errorf("read the sealing key: %w; copy it from another controller", err)
	}
	keys, err := seal.Unmarshal(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.path(sealingFile), err)
	}
	return keys, nil
}

// draftRaft prepares a raft cluster whose one voter is self.
func (d dataDir) draftRaft(s state.State, self *storage.Node) error {
	if err := os.RemoveAll(d.path(raftDraft)); err != nil {
		return err
	}
	if err := store.Create(d.path(raftDraft), store.Member{ID: self.GetId(), Address: state.ServerAddress(self)}, s); err != nil {
		return err
	}
	return d.draftLineage(s.GetLineage())
}

func (d dataDir) draftLineage(lineage string) error {
	return disk.WritePrivate(d.path(raftDraft, lineageFile), []byte(lineage+"\n"))
}

func (d dataDir) commitRaft() error {
	if err := os.Rename(d.path(raftDraft), d.path(raftDir)); err != nil {
		return err
	}
	return disk.SyncDir(d.path())
}

// swapRaft exchanges the data and the draft, so that there is no moment with no cluster.
func (d dataDir) swapRaft() error {
	if err := unix.Renameat2(unix.AT_FDCWD, d.path(raftDraft), unix.AT_FDCWD, d.path(raftDir), unix.RENAME_EXCHANGE); err != nil {
		return fmt.Errorf("replace %s: %w", d.path(raftDir), err)
	}
	return disk.SyncDir(d.path())
}

// supersedeRaft swaps in a draft that has all of the old data. A copy of that would outlive the keys that rotations erase.
func (d dataDir) supersedeRaft() error {
	if err := d.swapRaft(); err != nil {
		return err
	}
	return os.RemoveAll(d.path(raftDraft))
}

// replaceRaft swaps the draft in, and keeps the old data.
func (d dataDir) replaceRaft() error {
	if err := d.swapRaft(); err != nil {
		return err
	}
	old := d.path("raft.before-recover-" + time.Now().UTC().Format("20060102T150405Z"))
	return errors.Join(os.Rename(d.path(raftDraft), old), disk.SyncDir(d.path()))
}
