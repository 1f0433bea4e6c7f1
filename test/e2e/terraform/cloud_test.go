//go:build lab

package terraform

import (
	"io"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/tofu"
)

// cloudAddress is on the lab's bridge. testdata/machine has it too.
const cloudAddress = "10.99.0.1:8080"

// A cloud makes and destroys lab hosts for testdata/machine, and serves the package.
type cloud struct {
	*cluster.Cluster
	orders chan order
	// beforeDestroy, if set, looks at a host that is about to be destroyed.
	beforeDestroy func(*cluster.Node)
}

// An order is carried out by the goroutine of the running step, since only that may fail it.
type order struct {
	name, address, userData string
	destroy                 bool
	done                    chan bool
}

func newCloud(t *testing.T, c *cluster.Cluster, deb string) *cloud {
	cl := &cloud{Cluster: c, orders: make(chan order)}
	take := func(w http.ResponseWriter, r *http.Request) {
		userData, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		o := order{r.PathValue("name"), r.URL.Query().Get("address"), string(userData), r.Method == http.MethodDelete, make(chan bool, 1)}
		select {
		case cl.orders <- o:
			if !<-o.done {
				w.WriteHeader(http.StatusInternalServerError)
			}
		case <-r.Context().Done():
		}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("PUT /machines/{name}", take)
	mux.HandleFunc("DELETE /machines/{name}", take)
	mux.HandleFunc("GET /eyewall.deb", func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, deb) })
	listener, err := c.Lab.Listen("tcp", cloudAddress)
	cluster.Check(t, err)
	server := &http.Server{Handler: mux}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	t.Cleanup(func() {
		server.Close()
		serving.Wait()
	})
	return cl
}

// during takes orders while run runs. As in a real cloud, a machine counts as made before its user data has run.
func (cl *cloud) during(t *testing.T, run func() tofu.Result) tofu.Result {
	t.Helper()
	var booting sync.WaitGroup
	defer booting.Wait()
	ended := make(chan tofu.Result, 1)
	go func() { ended <- run() }()
	for {
		select {
		case result := <-ended:
			return result
		case o := <-cl.orders:
			cl.fill(t, o, &booting)
		}
	}
}

func (cl *cloud) fill(t *testing.T, o order, booting *sync.WaitGroup) {
	defer close(o.done)
	if o.destroy {
		t.Logf("%s destroying %s", time.Now().Format(time.TimeOnly), o.name)
		n := cl.Node(t, o.name)
		if cl.beforeDestroy != nil {
			cl.beforeDestroy(n)
		}
		cl.RemoveHost(t, n)
		o.done <- true
		return
	}
	t.Logf("%s making %s, with %d bytes of user data", time.Now().Format(time.TimeOnly), o.name, len(o.userData))
	address, err := netip.ParseAddr(o.address)
	cluster.Check(t, err)
	n := cl.AddHost(t, o.name, int(address.As4()[3]))
	if strings.HasPrefix(o.name, "c") {
		n.MarkController()
	}
	booting.Go(func() {
		if err := n.CloudInit(t.Context(), o.userData); err != nil {
			t.Errorf("the first boot of %s: %v", n.Name, err)
		}
	})
	o.done <- true
}
