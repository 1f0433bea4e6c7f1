package dashboard

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"time"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/cli/ctl/internal/verdict"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// callWait bounds a call that a page waits for. The browser greys a page of which it has heard nothing for far less.
const callWait = 20 * time.Second

var errNotLive = errors.New("the link to the cluster is not live")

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
	memory   map[string]memo

	// The rest is of one rendering.
	snapshot *snapshot
	title    string
}

type memo struct {
	version, value any
	err            error
}

func (s *Server) begin(r *http.Request) (*visit, error) {
	v := &visit{server: s, request: r, feeds: map[string]*feed{}, memory: map[string]memo{}}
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

// ask makes a call of the page's own, unless it has the answer for this version. While the cluster does not answer, it returns
// what it last had, and the page then counts as not live.
func ask[M proto.Message](v *visit, name string, version any, call func(context.Context, *session) (M, error)) (answer M, err error) {
	last, had := v.memory[name]
	if s := v.snapshot.session; s != nil && (!had || last.version != version) {
		ctx, cancel := context.WithTimeout(v.request.Context(), callWait)
		defer cancel()
		defer context.AfterFunc(s.ctx, cancel)()
		switch answer, err = call(ctx, s); {
		case err == nil:
			s.scrub.message(answer)
			last, had = memo{version, answer, nil}, true
		case ctx.Err() != nil || verdict.Unanswered(err):
			v.snapshot = v.snapshot.lost(reconnecting, s.scrub.text(status.Convert(err).Message()))
		default:
			last, had = memo{version, answer, status.Error(status.Code(err), s.scrub.text(status.Convert(err).Message()))}, true
		}
	}
	if !had {
		return answer, errNotLive
	}
	v.memory[name] = last
	return last.value.(M), last.err
}

// written is the version of what changes only with a write. A restored cluster may repeat a serial, but not a session.
func (v *visit) written() any {
	type version struct {
		session context.Context
		serial  uint64
	}
	if v.snapshot.session == nil {
		return nil
	}
	return version{v.snapshot.session.ctx, v.snapshot.overview.GetSerial()}
}
