package dashboard

import (
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func notFound(text string) error { return status.Error(codes.NotFound, text) }

// view is one kind of page.
type view struct {
	template string
	// tab is the one that is marked.
	tab string
	// build returns what the template gets as Body.
	build func(*visit) (any, error)
}

// visit is one request for a page. If that is for its stream, it lasts over many renderings.
type visit struct {
	server  *Server
	request *http.Request
	// cluster has no name on a page that is about none.
	cluster  Cluster
	feeds    map[string]*feed
	releases []func()
	// streams is true if this is the page's stream.
	streams bool
	// asking are the calls under way, and answered the latest that have ended, by name.
	asking, answered map[string]*call
	calls            sync.WaitGroup
	hosts            drawnHosts

	// The rest is of one rendering.
	snapshot *snapshot
	title    string
	due      time.Time
}

func (s *Server) begin(r *http.Request) (*visit, error) {
	v := &visit{server: s, request: r, feeds: map[string]*feed{}, asking: map[string]*call{}, answered: map[string]*call{}}
	if query, _ := url.QueryUnescape(r.URL.RawQuery); !utf8.ValidString(r.URL.Path + query) {
		return v, notFound("The address is not valid text.")
	}
	if name := r.PathValue("cluster"); name != "" {
		var found bool
		if v.cluster, found = s.cluster(name); !found {
			return v, notFound("There is no such context. `ctl context list` shows them.")
		}
	}
	return v, nil
}

func (v *visit) end() {
	for _, c := range v.asking {
		c.stop()
	}
	v.calls.Wait()
	for _, release := range v.releases {
		release()
	}
}

// feedOf keeps a cluster's feed running until the visit ends.
func (v *visit) feedOf(cluster Cluster) *feed {
	if v.feeds[cluster.Name] == nil {
		f, release := v.server.feeds.use(cluster)
		v.feeds[cluster.Name], v.releases = f, append(v.releases, release)
	}
	return v.feeds[cluster.Name]
}

func (v *visit) status() *pb.Status { return v.snapshot.overview.GetStatus() }

func (v *visit) live() bool { return v.snapshot.link == live }

// operates reports whether the holder's role may act and read logs.
func (v *visit) operates() bool {
	return v.snapshot.holder.Role == identity.Operator || v.snapshot.holder.Role == identity.Admin
}

func (v *visit) path(rest string) string { return v.server.clusterPath(v.cluster.Name) + rest }

func (v *visit) query(name string) string { return v.request.URL.Query().Get(name) }

// number reads that of an operation or a revision.
func number(text string) (uint32, error) {
	n, err := strconv.ParseUint(text, 10, 32)
	if err != nil || n == 0 {
		return 0, notFound("The address has something else where a number belongs.")
	}
	return uint32(n), nil
}
