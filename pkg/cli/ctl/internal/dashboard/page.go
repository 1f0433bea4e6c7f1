package dashboard

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// connectWait spares most pages a moment of "Connecting", and still lets any be painted within a second.
	connectWait = 600 * time.Millisecond
	// beat is how often a page's stream shows that it is alive.
	beat = time.Second
	// leastRest comes between two renderings, and gathers a burst of news into one.
	leastRest = 50 * time.Millisecond
)

// page is what every template gets.
type page struct {
	Title string
	// Base is the path of the list of clusters, and Here that of this cluster. Both are empty on a page for a stranger.
	Base, Here string
	Cluster    string
	Tab        string
	Status     *pb.Status
	Verdict    badge
	// Holder is the name and the role of the credentials.
	Holder string
	// Live is false when what is shown may be out of date. Alarm then says why.
	Live  bool
	Alarm *alarm
	// Operates is true if the role may act.
	Operates bool
	Older    bool
	Body     any
	// Main is the view's own template, rendered.
	Main template.HTML
}

// within is an item of a list, for a template that makes links of it.
type within struct {
	Here string
	Item any
}

// With hands an item to another template.
func (p *page) With(item any) within { return within{p.Here, item} }

// notice is a page that only says something.
type notice struct{ Title, Text string }

// rendered is a page without the head, which never changes.
type rendered struct {
	Title string        `json:"title"`
	HTML  template.HTML `json:"html"`
	// Streams is false for a page that cannot change.
	Streams bool `json:"-"`
	code    int
}

// show answers with a page, or with its stream.
func (s *Server) show(w http.ResponseWriter, r *http.Request, shown view) {
	v, err := s.begin(r)
	defer v.end()
	if err != nil {
		shown.build = func(*visit) (any, error) { return nil, err }
	}
	if v.streams = r.Header.Get("Accept") == "text/event-stream"; v.streams {
		v.stream(w, shown)
		return
	}
	v.awaitFirstNews()
	s.write(w, v.render(shown))
}

func (v *visit) awaitFirstNews() {
	if v.cluster.Name != "" {
		ctx, cancel := context.WithTimeout(v.request.Context(), connectWait)
		defer cancel()
		_, _ = v.feedOf(v.cluster).latest.Until(ctx, func(s *snapshot) bool { return s.link != connecting })
	}
}

// stream sends the page whenever it differs, and else a beat each second.
func (v *visit) stream(w http.ResponseWriter, shown view) {
	w.Header().Set("Content-Type", "text/event-stream")
	ctx, out := v.request.Context(), http.NewResponseController(w)
	var sent rendered
	for {
		_, changed := v.server.feeds.changed.Watch()
		began := time.Now()
		data := []byte("null")
		if now := v.render(shown); now != sent {
			var text bytes.Buffer
			encoder := json.NewEncoder(&text)
			encoder.SetEscapeHTML(false)
			_ = encoder.Encode(now) // Two strings encode.
			sent, data = now, bytes.TrimSpace(text.Bytes())
		}
		if _, err := fmt.Fprintf(w, "retry: 500\ndata: %s\n\n", data); err != nil || out.Flush() != nil {
			return
		}
		// The browser needs about as long for a large page as it took to render.
		if !watch.Sleep(ctx, min(max(leastRest, time.Since(began)), beat/4)) {
			return
		}
		select {
		case <-changed:
		case <-time.After(beat):
		case <-ctx.Done():
			return
		}
	}
}

func (v *visit) render(shown view) rendered {
	v.snapshot, v.title, v.due = &snapshot{link: live}, shown.tab, time.Now().Add(renderWait)
	if v.cluster.Name != "" {
		v.snapshot = v.feedOf(v.cluster).latest.Get().at(time.Now())
	}
	body, err := shown.build(v)
	p := &page{Title: v.title, Base: v.server.base + "/", Tab: shown.tab, Live: v.live(), Body: body}
	code := http.StatusOK
	if err != nil {
		var said notice
		said, code = v.explain(err)
		shown.template, p.Body, p.Title = "notice", said, said.Title
	}
	if s := v.snapshot; v.cluster.Name != "" {
		p.Cluster, p.Here, p.Status, p.Verdict, p.Alarm = v.cluster.Name, v.path(""), v.status(), verdictOf(s), v.alarm()
		p.Title, p.Operates, p.Older = p.Title+" · "+p.Cluster, v.operates(), s.session != nil && s.session.older
		if s.holder.Name != "" {
			p.Holder = s.holder.Name + " (" + string(s.holder.Role) + ")"
		}
	}
	result := v.server.render(shown.template, p, code)
	result.Streams = true
	return result
}

func (v *visit) explain(err error) (notice, int) {
	text := sentence(status.Convert(err).Message())
	switch {
	case errors.Is(err, errAsking):
		return notice{"Loading", "The page fills as soon as the leader answers."}, http.StatusOK
	case errors.Is(err, errNotLive) && v.snapshot.link == connecting:
		return notice{"Connecting", "The page fills as soon as a controller answers."}, http.StatusOK
	case errors.Is(err, errNotLive):
		return notice{"Nothing to show yet", "Only the cluster's leader can say this. The page fills as soon as one answers."},
			http.StatusServiceUnavailable
	case status.Code(err) == codes.NotFound:
		return notice{"Not found", text}, http.StatusNotFound
	case status.Code(err) == codes.PermissionDenied:
		return notice{"Not allowed", text}, http.StatusForbidden
	}
	return notice{"This cannot be shown", text}, http.StatusBadGateway
}

func (s *Server) render(name string, p *page, code int) rendered {
	p.Main = s.execute(name, p)
	return rendered{Title: p.Title + " · Eyewall", HTML: s.execute("frame", p), code: code}
}

// execute returns what html/template has escaped, which is why it counts as HTML.
func (s *Server) execute(name string, data any) template.HTML {
	var out bytes.Buffer
	if err := s.templates.ExecuteTemplate(&out, name, data); err != nil {
		panic(err) // A mistake in a template. The server logs it and drops the connection, so the page turns grey.
	}
	return template.HTML(out.String())
}

func (s *Server) write(w http.ResponseWriter, r rendered) {
	document := s.execute("document", r)
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(r.code)
	_, _ = w.Write([]byte(document))
}

// refuse answers a stranger, who learns not even the path of the pages.
func (s *Server) refuse(w http.ResponseWriter, code int, title, text string) {
	s.write(w, s.render("notice", &page{Title: title, Body: notice{title, text}}, code))
}
