package nodelet

import (
	"context"
	"fmt"
	"net"
	"strconv"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func (m *machine) setProxy(ctx context.Context, wanted *pb.Proxy) error {
	m.proxy.Set(wanted.GetApiservers())
	if wanted == nil {
		m.proxyListener.Set(nil)
	} else if m.proxyListener.Get() == nil {
		listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(bundle.ProxyPort)))
		if err != nil {
			return fmt.Errorf("start the local apiserver proxy: %w; stop what holds that port", err)
		}
		m.proxyListener.Set(listener)
	}
	return nil
}

// runProxy serves each listener that setProxy opens, for as long as it is wanted.
func (m *machine) runProxy(ctx context.Context) error {
	for {
		listener, err := m.proxyListener.Until(ctx, func(l net.Listener) bool { return l != nil })
		if err != nil {
			return err
		}
		serving, stop := context.WithCancel(ctx)
		stopped := make(chan error, 1)
		go func() {
			defer stop()
			stopped <- m.proxy.Run(serving, listener)
		}()
		_, _ = m.proxyListener.Until(serving, func(l net.Listener) bool { return l != listener })
		stop()
		err = <-stopped
		_ = listener.Close()
		if err != nil || ctx.Err() != nil {
			return err
		}
	}
}
