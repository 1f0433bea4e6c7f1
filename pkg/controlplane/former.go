package controlplane

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/disk"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/leader"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
)

// followCheck is the pace of looking whether the nodes have followed. Each look is a survey of them all.
const followCheck = time.Second

// formerServers returns the HOST:PORTs that the controller had, and that some node may still know it by.
func (d dataDir) formerServers() []string {
	list, _ := os.ReadFile(d.path(formerFile))
	return strings.Fields(string(list))
}

func (d dataDir) noteFormerServer(former, present string) error {
	servers := append(d.formerServers(), former)
	servers = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(servers))), func(server string) bool { return server == present })
	return disk.WritePrivate(d.path(formerFile), []byte(strings.Join(servers, "\n")+"\n"))
}

// forwarding is a controller's listener, and those at its former addresses that the host still has. A node
// that calls there gets a bundle with the new address, so nobody has to log in to it.
type forwarding struct {
	net.Listener
	former   []net.Listener
	accepted chan acceptance
	closed   context.Context
	close    context.CancelFunc
	loops    sync.WaitGroup
}

type acceptance struct {
	conn net.Conn
	err  error
}

func listenAtFormer(ctx context.Context, present net.Listener, servers []string, log *slog.Logger) *forwarding {
	f := &forwarding{Listener: present, accepted: make(chan acceptance)}
	f.closed, f.close = context.WithCancel(context.Background())
	for _, server := range servers {
		listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", server)
		if err != nil {
			log.Warn("cannot serve at a former address; a node that knows only that one needs `nodelet run --server "+present.Addr().String()+"`",
				"cause", err)
			continue
		}
		log.Info("also serving at a former address, until every node has followed", "address", server)
		f.former = append(f.former, listener)
	}
	for _, listener := range append([]net.Listener{present}, f.former...) {
		f.loops.Go(func() { f.relay(listener) })
	}
	return f
}

func (f *forwarding) relay(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		select {
		case f.accepted <- acceptance{conn, err}:
		case <-f.closed.Done():
			if err == nil {
				_ = conn.Close()
			}
			return
		}
	}
}

func (f *forwarding) Accept() (net.Conn, error) {
	select {
	case next := <-f.accepted:
		return next.conn, next.err
	case <-f.closed.Done():
		return nil, net.ErrClosed
	}
}

func (f *forwarding) Close() error {
	f.close()
	f.closeFormer()
	defer f.loops.Wait()
	return f.Listener.Close()
}

func (f *forwarding) closeFormer() {
	for _, listener := range f.former {
		_ = listener.Close()
	}
}

// untilFollowed gives up the former addresses once every node has stored a bundle with the new one.
func (f *forwarding) untilFollowed(ctx context.Context, dir dataDir, terms *watch.Value[*leader.Term], log *slog.Logger) error {
	for watch.Sleep(ctx, followCheck) {
		if term := terms.Get(); term != nil && !slices.ContainsFunc(term.Survey().Nodes, func(n health.Node) bool { return !n.Applied }) {
			f.closeFormer()
			log.Info("every node knows the new address")
			_ = os.Remove(dir.path(formerFile)) // If it stays, the next start finds the same.
			break
		}
	}
	return nil
}
