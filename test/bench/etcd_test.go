//go:build lab

package bench

import (
	"context"
	"crypto/tls"
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/test/loopback"
	"github.com/eyewall-k8s/eyewall/test/tools"
)

const watchedKey = "token"

// Watchers says how to reach etcd, and with how many.
type Watchers struct {
	Endpoint      string
	CA, Authority []byte
	Count         int
}

// dial connects with a key and a certificate of its own.
func (w Watchers) dial() (*clientv3.Client, error) {
	pair, err := w.issue(pki.Leaf{CommonName: "watcher", Client: true})
	if err != nil {
		return nil, err
	}
	certificate, pairErr := tls.X509KeyPair(pair, pair)
	roots, err := pki.Pool(w.CA)
	if err := errors.Join(pairErr, err); err != nil {
		return nil, err
	}
	return clientv3.New(clientv3.Config{
		Endpoints: []string{w.Endpoint}, TLS: &tls.Config{Certificates: []tls.Certificate{certificate}, RootCAs: roots},
		Logger: zap.NewNop(), DialOptions: []grpc.DialOption{grpc.WithNoProxy()},
	})
}

func (w Watchers) issue(leaf pki.Leaf) ([]byte, error) {
	ca, caErr := pki.LoadAuthority(w.CA, w.Authority)
	key, request, err := pki.NewKeyAndRequest()
	if err := errors.Join(caErr, err); err != nil {
		return nil, err
	}
	certificate, err := ca.Sign(request, leaf, time.Now())
	return append(certificate, key...), err
}

// Watch returns once every watcher is in place.
func (c *Crowd) Watch(w Watchers, _ *bool) error {
	var dials errgroup.Group
	dials.SetLimit(joinsAtOnce)
	for range w.Count {
		dials.Go(func() error {
			client, err := w.dial()
			if err != nil {
				return err
			}
			events := client.Watch(context.Background(), watchedKey, clientv3.WithCreatedNotify())
			created := <-events
			go func() {
				for range events {
					c.arrive(newToken, 0)
				}
			}()
			return created.Err()
		})
	}
	return dials.Wait()
}

// measureEtcd sends values of a size to as many watchers as the fleet has nodes.
func measureEtcd(tb testing.TB, f figures, count, size int) {
	c := loopback.New(tb)
	w := Watchers{Endpoint: "https://" + c.Address(1) + ":2379", Count: count}
	var err error
	w.CA, w.Authority, err = pki.NewAuthority("bench", time.Now())
	check(tb, err)
	pair, err := w.issue(pki.Leaf{CommonName: "etcd", Server: true, Client: true, Addresses: []netip.Addr{netip.MustParseAddr(c.Address(1))}})
	check(tb, err)
	program, err := tools.Etcd(tb.Context())
	check(tb, err)
	own, peer := c.File(tb, "etcd.pem", string(pair)), "http://"+c.Address(1)+":2380"
	server := c.StartProgram(tb, "etcd", program, "--data-dir=etcd", "--listen-client-urls="+w.Endpoint, "--advertise-client-urls="+w.Endpoint,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer,
		"--cert-file="+own, "--key-file="+own, "--client-cert-auth", "--trusted-ca-file="+c.File(tb, "ca.crt", string(w.CA)))
	server.AwaitLog(tb, "serving client traffic securely")
	writer, err := w.dial()
	check(tb, err)
	defer writer.Close()

	watchers := startCrowd(tb)
	call[bool](tb, watchers, "Watch", w)
	f.add("etcd-deliver-p99-ms", deliveries(tb, watchers, count, func() {
		_, err := writer.Put(tb.Context(), watchedKey, strings.Repeat("x", size))
		check(tb, err)
	}).p99)
	resident, _ := usage(tb, server.PID())
	f.add("etcd-memory-MiB", resident)
}
