package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	kubeconfigPath = "/root/kubeconfig"
	// dialTimeout is how long a host that is off holds up the search for one that is not.
	dialTimeout = 2 * time.Second
	// requestTimeout ends a request on a connection whose host has lost power.
	requestTimeout = 15 * time.Second
)

// UseKubeconfig makes Kube and Kubectl use a kubeconfig. Init calls it; call it again after a CA has
// changed. It must not run at the same time as a use of Kube.
func (c *Cluster) UseKubeconfig(t testing.TB, kubeconfig string) {
	t.Helper()
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(kubeconfig))
	Check(t, err)
	server, err := url.Parse(config.Host)
	Check(t, err)
	c.mu.Lock()
	c.kubeconfig, c.server = kubeconfig, server.Host
	c.mu.Unlock()

	config.Dial = func(ctx context.Context, _, _ string) (net.Conn, error) { return c.dialAPI(ctx) }
	// Every apiserver's certificate has this name, whichever answers.
	config.ServerName = "kubernetes"
	// An HTTP/2 connection to a host that lost power would be used again after each timeout.
	config.NextProtos = []string{"http/1.1"}
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	config.Timeout, config.QPS = requestTimeout, -1
	c.Kube, err = kubernetes.NewForConfig(config)
	Check(t, err)
}

// dialAPI tries the kubeconfig's own server first, so a load balancer is used if there is one.
func (c *Cluster) dialAPI(ctx context.Context) (net.Conn, error) {
	c.mu.Lock()
	addresses := []string{c.server}
	c.mu.Unlock()
	for _, n := range c.Controllers() {
		address := n.IPv4.String() + ":6443"
		addresses = slices.DeleteFunc(addresses, func(other string) bool { return other == address })
		if !n.off.Load() {
			addresses = append(addresses, address)
		}
	}
	failures := []error{errors.New("no apiserver accepts a connection")}
	for _, address := range addresses {
		ctx, cancel := context.WithTimeout(ctx, dialTimeout)
		conn, err := c.Lab.DialContext(ctx, "tcp", address)
		cancel()
		if err == nil {
			return conn, nil
		}
		failures = append(failures, err)
	}
	return nil, errors.Join(failures...)
}

// TryKubectl runs kubectl against an apiserver that is up, and returns its stdout. An error has its stderr.
func (c *Cluster) TryKubectl(ctx context.Context, args ...string) (string, error) {
	n, err := c.console()
	if err != nil {
		return "", err
	}
	conn, err := c.dialAPI(ctx)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	c.mu.Lock()
	kubeconfig := c.kubeconfig
	c.mu.Unlock()
	if err := c.provide(n, kubeconfigPath, kubeconfig); err != nil {
		return "", err
	}
	flags := []string{"--kubeconfig", kubeconfigPath, "--server", fmt.Sprint("https://", conn.RemoteAddr())}
	return n.Try(ctx, "kubectl", append(flags, args...)...)
}

// Kubectl runs kubectl and returns its stdout.
func (c *Cluster) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	output, err := c.TryKubectl(t.Context(), args...)
	if err != nil {
		t.Fatalf("kubectl %v: %v\n%s", args, err, output)
	}
	return output
}
