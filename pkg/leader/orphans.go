package leader

import (
	"context"
	"errors"
	"fmt"

	"github.com/eyewall-k8s/eyewall/pkg/etcd"
	"github.com/eyewall-k8s/eyewall/pkg/internal/atrest"
)

// rewriteOrphan encrypts anew, in etcd itself, a Secret whose namespace is gone. The apiserver refuses to update one. Deleting it would
// lose data, and bringing its namespace back would wake whatever else was left there.
func (t *Term) rewriteOrphan(ctx context.Context, database *etcd.Client, rewriter *atrest.Rewriter, name string) error {
	t.Log.Info("rewriting a Secret whose namespace is gone", "secret", name)
	key := atrest.SecretsPrefix + name
	err := database.ReplaceSecret(ctx, name, func(stored []byte) ([]byte, error) { return rewriter.Rewrite(key, stored) })
	if errors.Is(err, atrest.ErrNoKey) {
		err = fmt.Errorf("%w; delete it with kubectl", err)
	}
	if err != nil {
		return fmt.Errorf("the Secret %s, whose namespace is gone: %w", name, err)
	}
	return nil
}
