package proxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// apiserver answers /readyz. On any other path it sends its name, reads to the end of input, and
// only then sends back what it read.
type apiserver struct {
	*httptest.Server
	unready atomic.Bool
	checks  atomic.Int32
}

func newAPIServer(t *testing.T, name string) *apiserver {
	a := &apiserver{}
	a.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/readyz" {
			if a.checks.Add(1); a.unready.Load() {
				http.Error(w, "[-]etcd failed", http.StatusInternalServerError)
			}
			return
		}
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer conn.Close()
		fmt.Fprintln(conn, name)
		data, _ := io.ReadAll(buffered)
		_, _ = conn.Write(data)
	}))
	t.Cleanup(a.Close)
	return a
}

type running struct {
	*Proxy
	t       *testing.T
	address string
	stop    func()
}

func start(t *testing.T, interval time.Duration, apiservers ...*apiserver) running {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := running{Proxy: New(t.TempDir(), slog.New(slog.DiscardHandler)), t: t, address: listener.Addr().String()}
	p.steadyInterval = interval
	p.set(apiservers...)
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() {
		if err := p.Run(ctx, listener); err != nil {
			t.Error(err)
		}
	})
	p.stop = func() { cancel(); wg.Wait() }
	t.Cleanup(p.stop)
	return p
}

func (p running) set(apiservers ...*apiserver) {
	var endpoints []*pb.Endpoint
	for _, a := range apiservers {
		endpoints = append(endpoints, &pb.Endpoint{Url: a.URL})
	}
	p.Set(endpoints)
}

func (p running) until(what string, ok func() bool) {
	p.t.Helper()
	deadline := time.After(time.Minute)
	for poll := time.Tick(5 * time.Millisecond); !ok(); {
		select {
		case <-poll:
		case <-deadline:
			p.t.Fatalf("never saw %s", what)
		}
	}
}

func (p running) untilReady(want int) {
	p.t.Helper()
	p.until(fmt.Sprint(want, " ready"), func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		ready := 0
		for _, b := range p.backends {
			if b.err == nil {
				ready++
			}
		}
		return ready == want
	})
}

type stream struct {
	*net.TCPConn
	server string
}

func (p running) connect() stream {
	p.t.Helper()
	conn, err := new(net.Dialer).DialContext(p.t.Context(), "tcp", p.address)
	if err != nil {
		p.t.Fatal(err)
	}
	p.t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	fmt.Fprint(conn, "GET /watch HTTP/1.1\r\nHost: test\r\n\r\n")
	name, err := bufio.NewReader(conn).ReadString('\n')
	if err != nil {
		p.t.Fatal(err)
	}
	return stream{conn.(*net.TCPConn), strings.TrimSpace(name)}
}

// echoes also proves that a half-close is passed on, since the reply comes only after one.
func (s stream) echoes() bool {
	fmt.Fprint(s, "ping")
	_ = s.CloseWrite()
	reply, _ := io.ReadAll(s)
	return string(reply) == "ping"
}

func (s stream) closes() bool {
	_, err := s.Read(make([]byte, 1))
	return err != nil && !errors.Is(err, os.ErrDeadlineExceeded)
}

func TestConnectionsSpreadOverTheReady(t *testing.T) {
	a, b, c := newAPIServer(t, "a"), newAPIServer(t, "b"), newAPIServer(t, "c")
	c.unready.Store(true)
	p := start(t, time.Hour, a, b, c, a)
	p.untilReady(2)
	count := map[string]int{}
	for range 10 {
		count[p.connect().server]++
	}
	if count["a"] != 5 || count["b"] != 5 || p.Err() != nil {
		t.Errorf("spread %v, error %v", count, p.Err())
	}
}

func TestWithNoneReadyAnyServesAndChecksAreEager(t *testing.T) {
	a := newAPIServer(t, "a")
	a.unready.Store(true)
	p := start(t, time.Hour)
	if p.Err() == nil {
		t.Error("no error with no apiserver")
	}
	p.set(a)
	s := p.connect()
	p.until("the failed check", func() bool { return strings.Contains(p.Err().Error(), "etcd failed") })
	before := a.checks.Load()
	p.until("several checks", func() bool { return a.checks.Load() > before+maxMisses })
	if !s.echoes() {
		t.Error("lost a connection to an apiserver that answers")
	}
	a.unready.Store(false)
	p.until("readiness", func() bool { return p.Err() == nil })
}

func TestAFailedDialTriesTheNext(t *testing.T) {
	a, b := newAPIServer(t, "a"), newAPIServer(t, "b")
	p := start(t, time.Hour, a, b)
	p.untilReady(2)
	a.Close()
	for range 4 {
		if s := p.connect(); s.server != "b" {
			t.Errorf("reached %q", s.server)
		}
	}
	p.untilReady(1)
}

func TestConnectionsEndWithTheirAPIServer(t *testing.T) {
	for name, lose := range map[string]func(p running, a, b *apiserver){
		// No check is answered any more, and the client's connection, which was hijacked, stays open, as with a vanished host.
		"unreachable": func(_ running, a, _ *apiserver) { a.Listener.Close(); a.CloseClientConnections() },
		"removed":     func(p running, _, b *apiserver) { p.set(b) },
	} {
		t.Run(name, func(t *testing.T) {
			a, b := newAPIServer(t, "a"), newAPIServer(t, "b")
			p := start(t, 0, a)
			toA := p.connect()
			p.set(a, b)
			p.untilReady(2)
			toB := p.connect()
			lose(p, a, b)
			if !toA.closes() || !toB.echoes() {
				t.Error("want the connection to a closed, and the one to b kept")
			}
		})
	}
}

func TestASilentAPIServerKeepsItsClientsUntilAnotherIsReady(t *testing.T) {
	p := New("", slog.New(slog.DiscardHandler))
	p.Set([]*pb.Endpoint{{Url: "https://a.test"}, {Url: "https://b.test"}})
	a, b := p.backends[0], p.backends[1]
	client, server := net.Pipe()
	p.attach(a, &link{client, server})
	for range 2 * maxMisses {
		p.record(a, context.DeadlineExceeded)
	}
	if len(a.links) != 1 {
		t.Error("closed a connection with nowhere else to go")
	}
	p.record(b, nil)
	if p.record(a, context.DeadlineExceeded); len(a.links) != 0 {
		t.Error("kept a connection to a silent apiserver")
	}
}

func TestStoppingClosesConnections(t *testing.T) {
	p := start(t, time.Hour, newAPIServer(t, "a"))
	s := p.connect()
	if p.stop(); !s.closes() {
		t.Error("a connection outlived Run")
	}
}

func TestWithNoAPIServerAHandshakeFailsAtOnce(t *testing.T) {
	p := start(t, time.Hour)
	_, err := (&tls.Dialer{Config: &tls.Config{ServerName: "kubernetes"}}).DialContext(t.Context(), "tcp", p.address)
	// client-go would repeat a request that ended in EOF or a reset.
	if err == nil || !strings.Contains(err.Error(), "remote error: tls: internal error") {
		t.Errorf("got %v", err)
	}
}
