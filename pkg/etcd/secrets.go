package etcd

import (
	"bytes"
	"context"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	secretsPrefix = "/registry/secrets/"
	// secretsPage keeps an answer small, although a Secret may have a megabyte.
	secretsPage = 50
)

// SecretsWithout returns, as NAMESPACE/NAME, the Kubernetes Secrets whose stored form lacks a prefix.
func (c *Client) SecretsWithout(ctx context.Context, prefix string) (names []string, err error) {
	for from := secretsPrefix; ; {
		page, err := call(ctx, "read the Secrets in etcd", func(ctx context.Context) (*clientv3.GetResponse, error) {
			return c.etcd.Get(ctx, from, clientv3.WithRange(clientv3.GetPrefixRangeEnd(secretsPrefix)), clientv3.WithLimit(secretsPage))
		})
		if err != nil {
			return nil, err
		}
		for _, stored := range page.Kvs {
			if from = string(stored.Key) + "\x00"; !bytes.HasPrefix(stored.Value, []byte(prefix)) {
				names = append(names, strings.TrimPrefix(string(stored.Key), secretsPrefix))
			}
		}
		if !page.More {
			return names, nil
		}
	}
}
