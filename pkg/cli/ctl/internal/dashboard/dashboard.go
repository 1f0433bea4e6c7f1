// Package dashboard serves the pages of `ctl dashboard`.
//
// A feed follows each cluster that is on show. A view is a function from a feed's latest snapshot to a page. The browser asks for
// the same URL again as a stream, and gets the page anew whenever it differs. All that a cluster says passes a scrubber as it
// arrives, and html/template as it leaves.
package dashboard

import (
	"context"
	"crypto/rand"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"
)

//go:embed templates static
var files embed.FS

// headerTimeout is long for a browser on the same machine.
const headerTimeout = 10 * time.Second

// Cluster is one that the dashboard shows.
type Cluster struct {
	// Name is that of its context.
	Name string
	// Path is that of its credentials. Servers, if any, replace those in the file.
	Path    string
	Servers []string
	// Flags make a ctl command reach it.
	Flags []string
}

// Options say what to show.
type Options struct {
	// Clusters is called for each page, so that a context which is added appears.
	Clusters func() []Cluster
	// Home names the cluster to open at. Without one, the list opens.
	Home string
	// Warn is told when renewed credentials cannot be stored.
	Warn func(error)
}

// Server is a dashboard.
type Server struct {
	options  Options
	listener net.Listener
	guard    *guard
	// base is the path beneath which every page is.
	base      string
	templates *template.Template
	feeds     *feeds
	plans     plans
}

// Listen takes the port. It refuses an address that other machines could reach.
func Listen(ctx context.Context, address string, options Options) (*Server, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, fmt.Errorf("--listen takes HOST:PORT, such as 127.0.0.1:8440: %w", err)
	}
	if !isLoopback(host) {
		return nil, fmt.Errorf("--listen %.60s is not a loopback address, and the page has no TLS; "+
			"listen on 127.0.0.1, and reach it from elsewhere with `ssh -L`", address)
	}
	templates, err := template.New("").Funcs(templateFuncs()).ParseFS(files, "templates/*.html")
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; give --listen another port, or 0 for a free one", err)
	}
	s := &Server{options: options, listener: listener, templates: templates, base: "/" + strings.ToLower(rand.Text()[:12])}
	home := s.base + "/"
	if options.Home != "" {
		home = s.clusterPath(options.Home)
	}
	s.guard = newGuard(s.base, home, s.refuse)
	return s, nil
}

// URL returns where to begin. It has the key, and goes on working in the browser that used that.
func (s *Server) URL() string { return s.urlOf(s.guard.home) }

// LaunchURL is URL for a program's arguments, which other users can read for as long as it runs. It is worthless once it was used.
func (s *Server) LaunchURL() string { return s.urlOf("/") }

func (s *Server) urlOf(path string) string {
	return "http://" + s.listener.Addr().String() + path + "?" + keyParameter + "=" + s.guard.key
}

// Serve answers until ctx ends, and closes the port.
func (s *Server) Serve(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	s.feeds = newFeeds(ctx, s.options.Warn)
	defer s.feeds.wait()
	defer cancel()
	if home, found := s.cluster(s.options.Home); found {
		// It connects while the browser starts.
		_, release := s.feeds.use(home)
		release()
	}
	server := &http.Server{
		Handler: s.guard.around(s.routes()), ReadHeaderTimeout: headerTimeout, BaseContext: func(net.Listener) context.Context { return ctx },
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s *Server) routes() http.Handler {
	mux, cluster := http.NewServeMux(), s.base+"/clusters/{cluster}"
	for pattern, v := range map[string]view{
		s.base + "/{$}":              {"clusters", "", clustersPage},
		cluster:                      {"overview", "Overview", overviewPage},
		cluster + "/nodes/{node}":    {"node", "Overview", nodePage},
		cluster + "/operations":      {"operations", "Operations", operationsPage},
		cluster + "/operations/{id}": {"operation", "Operations", operationPage},
		cluster + "/history":         {"history", "History", historyPage},
		cluster + "/history/audit":   {"audit", "History", auditPage},
		cluster + "/secrets":         {"secrets", "Secrets", secretsPage},
		cluster + "/addons":          {"addons", "Addons", addonsPage},
		cluster + "/plans/{plan}":    {"plan", "", planPage},
		"/":                          {"", "", func(*visit) (any, error) { return nil, notFound("There is no page at this address.") }},
	} {
		mux.HandleFunc("GET "+pattern, func(w http.ResponseWriter, r *http.Request) { s.show(w, r, v) })
	}
	mux.HandleFunc("POST "+cluster+"/plans", s.acting(s.makePlan))
	mux.HandleFunc("POST "+cluster+"/plans/{plan}", s.acting(s.carryOut))
	return mux
}

func (s *Server) clusters() []Cluster {
	return slices.SortedFunc(slices.Values(s.options.Clusters()), func(a, b Cluster) int { return strings.Compare(a.Name, b.Name) })
}

func (s *Server) cluster(name string) (Cluster, bool) {
	for _, c := range s.options.Clusters() {
		if c.Name == name {
			return c, true
		}
	}
	return Cluster{}, false
}

func (s *Server) clusterPath(name string) string { return s.base + "/clusters/" + pathSegment(name) }
