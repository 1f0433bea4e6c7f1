package etcd

import (
	"bytes"
	"context"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/eyewall-k8s/eyewall/pkg/internal/atrest"
)

const (
	secretsPrefix = atrest.SecretsPrefix
	// secretsPage keeps an answer small, although a Secret may have a megabyte.
	secretsPage = 50
	// widestRange is the most keys that are read page by page as one range. etcd counts a whole range for each page.
	widestRange = 10 * secretsPage
)

// SecretsWithout returns, as NAMESPACE/NAME, the Kubernetes Secrets whose stored form lacks a prefix.
func (c *Client) SecretsWithout(ctx context.Context, prefix string) (names []string, err error) {
	err = c.walk(ctx, secretsPrefix, secretsPrefix, func(stored *mvccpb.KeyValue) {
		if !bytes.HasPrefix(stored.Value, []byte(prefix)) {
			names = append(names, strings.TrimPrefix(string(stored.Key), secretsPrefix))
		}
	})
	if err != nil {
		return nil, err
	}
	return names, nil
}

// Walk visits in order the keys that begin with a prefix.
func (c *Client) Walk(ctx context.Context, prefix string, visit func(key string, value []byte)) error {
	return c.walk(ctx, prefix, prefix, func(stored *mvccpb.KeyValue) { visit(string(stored.Key), stored.Value) })
}

// walk visits in order the keys that begin with under, from a key on. It splits a wide range by the
// next character, so that how often etcd counts a key depends on its name, and not on how many others there are.
func (c *Client) walk(ctx context.Context, under, from string, visit func(*mvccpb.KeyValue)) error {
	for {
		page, err := call(ctx, "read the objects in etcd", func(ctx context.Context) (*clientv3.GetResponse, error) {
			return c.etcd.Get(ctx, from, clientv3.WithRange(clientv3.GetPrefixRangeEnd(under)), clientv3.WithLimit(secretsPage))
		})
		if err != nil {
			return err
		}
		for _, stored := range page.Kvs {
			visit(stored)
			from = string(stored.Key) + "\x00"
		}
		if !page.More {
			return nil
		}
		if page.Count > widestRange {
			narrower := from[:len(under)+1]
			if err := c.walk(ctx, narrower, from, visit); err != nil {
				return err
			}
			from = clientv3.GetPrefixRangeEnd(narrower)
		}
	}
}

// ReplaceSecret replaces the stored form of the Secret NAMESPACE/NAME. It leaves one that changes or goes meanwhile.
func (c *Client) ReplaceSecret(ctx context.Context, name string, replace func(stored []byte) ([]byte, error)) error {
	return c.Replace(ctx, secretsPrefix+name, replace)
}

// Replace replaces the value of a key. It leaves one that changes or goes meanwhile.
func (c *Client) Replace(ctx context.Context, key string, replace func(stored []byte) ([]byte, error)) error {
	found, err := call(ctx, "read it in etcd", func(ctx context.Context) (*clientv3.GetResponse, error) { return c.etcd.Get(ctx, key) })
	if err != nil || len(found.Kvs) == 0 {
		return err
	}
	value, err := replace(found.Kvs[0].Value)
	if err != nil {
		return err
	}
	_, err = call(ctx, "write it to etcd", func(ctx context.Context) (*clientv3.TxnResponse, error) {
		unchanged := clientv3.Compare(clientv3.ModRevision(key), "=", found.Kvs[0].ModRevision)
		return c.etcd.Txn(ctx).If(unchanged).Then(clientv3.OpPut(key, string(value), clientv3.WithIgnoreLease())).Commit()
	})
	return err
}
