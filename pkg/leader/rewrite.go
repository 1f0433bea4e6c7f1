package leader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eyewall-k8s/eyewall/pkg/etcd"
	"github.com/eyewall-k8s/eyewall/pkg/internal/atrest"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// rewriteSecrets is done only when etcd itself shows every Secret under the new key, and nothing else under an old one.
func (t *Term) rewriteSecrets(ctx context.Context, s state.State, op *storage.Operation) error {
	if t.neverRan(s) {
		return nil
	}
	generation := op.GetRotation().GetGeneration()
	rewriter, err := t.rewriter(s, generation)
	if err != nil {
		return err
	}
	database, err := t.dialEtcd(s, etcdVoters(s)...)
	if err != nil {
		return err
	}
	defer database.Close()
	stale, err := database.SecretsWithout(ctx, atrest.Prefix(generation))
	if err != nil {
		return err
	}
	if len(stale) == 0 {
		return t.rewriteOthers(ctx, s, database, rewriter, generation)
	}
	client, err := t.dialKubernetes(s)
	if err != nil {
		return err
	}
	defer client.Close()
	t.Log.Info("rewriting Secrets under the new key", "count", len(stale))
	err = client.RewriteSecretsOr(ctx, stale, func(name string) error { return t.rewriteOrphan(ctx, database, rewriter, name) })
	return cmp.Or(err, fmt.Errorf("a clean pass, after one that found %d Secrets under the old key", len(stale)))
}

func (t *Term) rewriter(s state.State, generation uint32) (*atrest.Rewriter, error) {
	var accepted []atrest.Key
	for _, each := range s.Trust(state.EncryptionKey).GetAccepted() {
		key, err := t.Resolver.Key(s, state.EncryptionKey, each)
		if err != nil {
			return nil, err
		}
		accepted = append(accepted, atrest.Key(key))
	}
	return atrest.NewRewriter(accepted, generation)
}

// rewriteOthers sees to what an adopted cluster encrypts besides Secrets. What is under an old key is rewritten in etcd itself, since
// a wildcard also covers records that no API reaches, such as the allocated Service addresses. What is plain is left to the apiserver:
// encrypting something that it expects to be plain would lose it.
func (t *Term) rewriteOthers(
	ctx context.Context, s state.State, database *etcd.Client, rewriter *atrest.Rewriter, generation uint32,
) error {
	scope, err := atrest.ScopeOf(s.Key(state.EncryptionKey, generation).GetPublic())
	if err != nil || len(scope.Others) == 0 {
		return err
	}
	var stale []string
	plain := map[schema.GroupKind][]string{}
	err = database.Walk(ctx, atrest.Registry, func(key string, stored []byte) {
		if strings.HasPrefix(key, atrest.SecretsPrefix) {
			return
		}
		if kind, known := atrest.KindOf(stored); known {
			plain[kind] = append(plain[kind], key)
		} else if !rewriter.Stale(stored) {
			return
		} else if _, err := rewriter.Rewrite(key, stored); errors.Is(err, atrest.ErrNoKey) {
			t.Log.Warn("leaving an object that no key of the cluster opens", "key", key)
		} else {
			stale = append(stale, key)
		}
	})
	if err != nil {
		return err
	}
	if len(stale) > 0 {
		t.Log.Info("rewriting other objects under the new key", "count", len(stale))
		for _, key := range stale {
			if err := database.Replace(ctx, key, func(stored []byte) ([]byte, error) { return rewriter.Rewrite(key, stored) }); err != nil {
				return fmt.Errorf("the object at %s in etcd: %w", key, err)
			}
		}
		return fmt.Errorf("a clean pass, after one that found %d other objects under the old key", len(stale))
	}
	client, err := t.dialKubernetes(s)
	if err != nil {
		return err
	}
	defer client.Close()
	return client.RewriteObjects(ctx, plain, scope.Covers)
}
