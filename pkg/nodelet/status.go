package nodelet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// statusTimeout bounds one exchange on the status socket, which is one small write by a process that may be starved.
const statusTimeout = 30 * time.Second

// Status describes the host from what is on it, with no server.
func Status(ctx context.Context, host Host) (*pb.LocalStatus, error) {
	credentials, self, err := host.credentials()
	if err != nil {
		return nil, err
	}
	if status, err := host.askAgent(ctx); err == nil {
		return status, nil
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, fmt.Errorf("`nodelet run` is running, but timed out after %s; the host may be overloaded", statusTimeout)
	}
	held, err := host.readCache(self.ID)
	if err != nil && !errors.Is(err, errDamagedCache) {
		return nil, err
	}
	status := describe(credentials, self, held)
	status.Removed = host.removed()
	return status, nil
}

func describe(credentials *identity.Credentials, self identity.Identity, held *desiredState) *pb.LocalStatus {
	status := &pb.LocalStatus{Cluster: credentials.Cluster, Name: self.Name, KubernetesVersion: held.spec.GetKubelet().GetVersion()}
	if held.bundle != nil {
		status.Bundle = bundle.VersionOf(held.bundle).String()
	}
	return status
}

// withSocket passes a short path to the status socket. The real one, beneath a deep --root, could
// pass the 108 bytes that a socket address holds.
func (h Host) withSocket(use func(path string) error) error {
	dir, err := os.Open(h.path(stateDir))
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(filepath.Join("/proc/self/fd", fmt.Sprint(dir.Fd()), socketName))
}

func (h Host) askAgent(ctx context.Context) (*pb.LocalStatus, error) {
	status := &pb.LocalStatus{}
	return status, h.withSocket(func(path string) error {
		conn, err := (&net.Dialer{}).DialContext(ctx, "unix", path)
		if err != nil {
			return err
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(statusTimeout))
		data, err := io.ReadAll(conn)
		return errors.Join(err, proto.Unmarshal(data, status))
	})
}

func (a *agent) serveStatus(ctx context.Context) error {
	return a.withSocket(func(path string) error {
		_ = os.Remove(path) // Left by a nodelet that was killed. The lock shows that none runs.
		listener, err := (&net.ListenConfig{}).Listen(ctx, "unix", path)
		if err != nil {
			return fmt.Errorf("open the status socket in %s: %w", a.path(stateDir), err)
		}
		defer listener.Close()
		defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
		for {
			conn, err := listener.Accept()
			if err != nil {
				if !watch.Sleep(ctx, retry) {
					return nil
				}
				continue
			}
			if data, err := proto.Marshal(a.status()); err == nil {
				_ = conn.SetDeadline(time.Now().Add(statusTimeout))
				_, _ = conn.Write(data)
			}
			_ = conn.Close()
		}
	})
}

func (a *agent) status() *pb.LocalStatus {
	status, link := describe(a.link.Wallet.Credentials(), a.self, a.desired.Get()), a.link.State.Get()
	status.Running, status.Connected, status.ConnectionError, status.Report = true, link.Err == nil, message(link.Err), a.report.Get()
	if !link.Heard().IsZero() {
		status.ClockSkew = durationpb.New(link.Skew())
	}
	return status
}
