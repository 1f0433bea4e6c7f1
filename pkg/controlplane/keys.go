package controlplane

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/api"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/layout"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	"github.com/eyewall-k8s/eyewall/pkg/seal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// keyRetry is short because a rotation may be waiting.
	keyRetry = 200 * time.Millisecond
	// shareTimeout moves on from a controller that is frozen.
	shareTimeout = 2 * time.Second
)

// keyFollower makes a controller's own files follow the rotations in the state: its sealing keys, the
// credentials in its data directory, and raft's log.
type keyFollower struct {
	api.Options
	dir    dataDir
	self   identity.Identity
	wallet *identity.Wallet
	port   *rpc.Port
	// followed are the CAs that the credentials were last checked against, and issuer is the generation that signed them.
	followed []byte
	issuer   uint32
	purged   uint64
	// keysMu is held while the sealing keys change.
	keysMu sync.Mutex
}

func (c *keyFollower) run(ctx context.Context) error {
	var lastError string
	for ctx.Err() == nil {
		s, changed := c.Store.Watch()
		var retry <-chan time.Time
		if err := c.follow(ctx, s); err != nil && ctx.Err() == nil {
			if retry = time.After(keyRetry); err.Error() != lastError {
				c.Log.Warn("cannot follow a rotation yet", "error", err)
			}
			lastError = err.Error()
		}
		select {
		case <-changed:
		case <-retry:
		case <-ctx.Done():
		}
	}
	return nil
}

func (c *keyFollower) follow(ctx context.Context, s state.State) error {
	defer func() {
		c.Monitor.Custody.Set(&pb.Custody{Issuer: c.issuer, SealingKeys: c.Resolver.SealingKeys().Generations(), Purged: c.purged})
	}()
	// A controller that has just joined passes through states from before it did.
	if s.Node(c.self.Name).GetId() != c.self.ID {
		return nil
	}
	fetchErr := c.fetchSealingKeys(ctx, s)
	if err := c.renewCredentials(s); err != nil || c.purged >= s.GetPurgeIndex() {
		return errors.Join(fetchErr, err)
	}
	if err := c.Store.Purge(ctx, s.GetPurgeIndex()); err != nil {
		return fmt.Errorf("erase retired keys: %w", err)
	}
	// Only now does nothing on disk need the old keys, and only with the new one can they be spared.
	if !c.Resolver.SealingKeys().Has(s.GetSealingGeneration()) {
		return fetchErr
	}
	if err := c.changeSealingKeys(func(keys *seal.Keys) *seal.Keys { return keys.From(s.GetOldestSealingGeneration()) }); err != nil {
		return err
	}
	c.purged = s.GetPurgeIndex()
	return fetchErr
}

func (c *keyFollower) changeSealingKeys(change func(*seal.Keys) *seal.Keys) error {
	c.keysMu.Lock()
	defer c.keysMu.Unlock()
	before := c.Resolver.SealingKeys()
	keys := change(before)
	if slices.Equal(keys.Generations(), before.Generations()) {
		return nil
	}
	if err := c.dir.writeSealingKeys(keys); err != nil {
		c.Log.Error("cannot write the sealing keys", "error", err)
		return err
	}
	c.Resolver.SetSealingKeys(keys)
	c.Log.Info("the sealing keys changed", "generations", keys.Generations())
	return nil
}

func (c *keyFollower) makeSealingKey(generation uint32) error {
	return c.changeSealingKeys(func(keys *seal.Keys) *seal.Keys { return keys.WithNew(generation) })
}

// fetchSealingKeys asks the other controllers for the newest generation, if this one lacks it.
func (c *keyFollower) fetchSealingKeys(ctx context.Context, s state.State) error {
	newest := max(s.GetSealingGeneration(), s.GetLastSealingGeneration())
	for _, node := range s.Controllers() {
		if node.GetId() == c.self.ID || c.Resolver.SealingKeys().Has(newest) {
			continue
		}
		asking, cancel := context.WithTimeout(ctx, shareTimeout)
		response, _ := pb.NewPeerServiceClient(c.Peers.To(state.ServerAddress(node))).ShareSealingKeys(asking, &pb.ShareSealingKeysRequest{})
		cancel()
		if shared, err := seal.Import(response.GetKeys()); err == nil {
			add := func(keys *seal.Keys) *seal.Keys { return keys.With(shared.From(s.GetOldestSealingGeneration())) }
			if err := c.changeSealingKeys(add); err != nil {
				return err
			}
		}
	}
	if !c.Resolver.SealingKeys().Has(newest) {
		return fmt.Errorf("no controller that answers has generation %d of the sealing key", newest)
	}
	return nil
}

// renewCredentials brings the controller's own, and those that it keeps for others, to the newest CA.
func (c *keyFollower) renewCredentials(s state.State) error {
	trusted := desired.Trusted(s, state.EyewallCA)
	// After a crash, the state may for a moment be older than the credentials. Going back could lock the controller out.
	if bytes.Equal(trusted, c.followed) || !c.wallet.IssuedBy(trusted) {
		return nil
	}
	for _, file := range []string{layout.AdminFile, layout.EnrolmentFile} {
		// A file that is missing or damaged is not this controller's to make again.
		if held, err := identity.ReadCredentials(c.dir.path(file)); err == nil {
			if _, err := c.renewFile(s, file, held); err != nil {
				return err
			}
		}
	}
	own, err := c.renewFile(s, credentialsFile, c.wallet.Credentials())
	if err != nil {
		return err
	}
	if own != c.wallet.Credentials() {
		config, err := own.ServerTLS()
		if err := errors.Join(err, c.wallet.Set(own)); err != nil {
			return err
		}
		c.port.SetTLS(config)
		c.Log.Info("renewed this controller's credentials")
	}
	c.followed, c.issuer = trusted, desired.Newest(s, state.EyewallCA)
	return nil
}

// renewFile returns held itself if that is current. A host keeps its key, by which the cluster knows it.
func (c *keyFollower) renewFile(s state.State, file string, held *identity.Credentials) (*identity.Credentials, error) {
	trusted := string(desired.Trusted(s, state.EyewallCA))
	if held.CA == trusted {
		return held, nil
	}
	who, err := held.Identity()
	key := []byte(held.Key)
	if err == nil && who.Role.Operates() {
		key, err = pki.NewKey()
	}
	if err != nil {
		return nil, err
	}
	request, err := pki.RequestFor(key)
	if err != nil {
		return nil, err
	}
	certificate, err := c.Resolver.SignIdentity(s, who, request, time.Now())
	if err != nil {
		return nil, err
	}
	renewed := held.Renewed(trusted, string(certificate), string(key))
	return renewed, c.dir.writeCredentials(file, renewed)
}
