//go:build lab

package conformance

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/lab"
)

// serve puts a registry with the images on the lab's bridge, in the place of upstream's. Loading them on the hosts would not do, since
// some specs pull with the policy Always.
func serve(t *testing.T, c *cluster.Cluster, images map[name.Tag]v1.Image) {
	listener, err := c.Lab.Listen("tcp", ":0")
	cluster.Check(t, err)
	server := &http.Server{Handler: registry.New(registry.Logger(log.New(io.Discard, "", 0)))}
	done := make(chan error)
	go func() { done <- server.Serve(listener) }()
	t.Cleanup(func() {
		server.Close()
		<-done
	})

	local, err := name.NewRegistry(listener.Addr().String(), name.Insecure)
	cluster.Check(t, err)
	transport := &http.Transport{DialContext: c.Lab.DialContext}
	defer transport.CloseIdleConnections()
	for tag, image := range images {
		target := local.Repo(tag.RepositoryStr()).Tag(tag.TagStr())
		cluster.Check(t, remote.Write(target, image, remote.WithContext(t.Context()), remote.WithTransport(transport)))
	}
	for _, n := range c.Nodes() {
		n.WriteFile(t, lab.RegistriesDir+"/"+upstreamRegistry+"/hosts.toml", fmt.Sprintf("server = \"http://%s\"\n", listener.Addr()))
	}
}
