package cluster

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
)

const (
	// Pace is the pause between two requests of a steady load.
	Pace = 100 * time.Millisecond
	// MaxStall is the longest that a change may keep a client from writing.
	MaxStall = 5 * time.Second
)

// Meanwhile calls each function again and again, at the Pace, until stop is called.
func Meanwhile(t testing.TB, functions ...func()) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	for _, f := range functions {
		running.Go(func() {
			for watch.Sleep(ctx, Pace) {
				f()
			}
		})
	}
	return func() {
		cancel()
		running.Wait()
	}
}

// ThroughProxy returns a stock client with a new admin kubeconfig, which talks to a node's local proxy.
func (c *Cluster) ThroughProxy(t testing.TB, n *Node) *kubernetes.Clientset {
	t.Helper()
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(c.Ctl(t, "kubeconfig", "admin")))
	Check(t, err)
	config.Host, config.Dial, config.QPS = fmt.Sprint("https://127.0.0.1:", bundle.ProxyPort), n.DialContext, -1
	config.Timeout = 2 * MaxStall
	client, err := kubernetes.NewForConfig(config)
	Check(t, err)
	return client
}
