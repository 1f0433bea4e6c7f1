package failover

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/eyewall-k8s/eyewall/pkg/render"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

// askEtcd calls a controller's own member, with the certificate that the member has.
func (h *controller) askEtcd(ctx context.Context, ask func(context.Context, *clientv3.Client) error) error {
	own := h.Path("/etc/kubernetes/pki/etcd/server.pem")
	certificate, err := tls.LoadX509KeyPair(own, own)
	if err != nil {
		return err
	}
	ca, err := os.ReadFile(h.Path("/etc/kubernetes/pki/etcd/ca.crt"))
	if err != nil {
		return err
	}
	config := &tls.Config{Certificates: []tls.Certificate{certificate}, RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(ca)
	client, err := clientv3.New(clientv3.Config{
		Endpoints:   []string{render.EtcdClientURL(netip.MustParseAddr(h.Address))},
		TLS:         config,
		Logger:      zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithNoProxy()},
	})
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	return ask(ctx, client)
}

// awaitEtcdVoters waits until the first controller's etcd has exactly these members, none a learner.
func awaitEtcdVoters(t *testing.T, all ...*controller) {
	t.Helper()
	loopback.Eventually(t, fmt.Sprint("etcd's members are ", names(all)), func() error {
		return all[0].askEtcd(t.Context(), func(ctx context.Context, client *clientv3.Client) error {
			list, err := client.MemberList(ctx)
			if err != nil {
				return err
			}
			var full []string
			for _, member := range list.Members {
				if !member.IsLearner {
					full = append(full, member.Name)
				}
			}
			if slices.Sort(full); len(list.Members) != len(all) || !slices.Equal(full, names(all)) {
				return fmt.Errorf("they are %v", list.Members)
			}
			return nil
		})
	})
}

func (h *controller) put(t *testing.T, key, value string) {
	t.Helper()
	loopback.Eventually(t, "etcd on "+h.Name+" takes a write", func() error {
		return h.askEtcd(t.Context(), func(ctx context.Context, client *clientv3.Client) error {
			_, err := client.Put(ctx, key, value)
			return err
		})
	})
}

// expectValue takes "" for a key that is absent.
func (h *controller) expectValue(t *testing.T, key, want string) {
	t.Helper()
	var got string
	loopback.Eventually(t, "etcd on "+h.Name+" answers a read", func() error {
		return h.askEtcd(t.Context(), func(ctx context.Context, client *clientv3.Client) error {
			response, err := client.Get(ctx, key)
			if err == nil && len(response.Kvs) > 0 {
				got = string(response.Kvs[0].Value)
			}
			return err
		})
	})
	if got != want {
		t.Errorf("etcd on %s has %s=%q, want %q", h.Name, key, got, want)
	}
}
