package loopback

import (
	"net/http"
	"net/url"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Kubeconfig returns a client's settings from `ctl kubeconfig`, whose arguments say which one.
func (c *Cluster) Kubeconfig(t T, args ...string) *rest.Config {
	t.Helper()
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(c.Ctl(append([]string{"kubeconfig"}, args...)...).OK(t).Stdout))
	check(t, err)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	return config
}
