// Package cri asks the container runtime what really runs. It needs neither the kubelet nor an
// apiserver, so it can explain why they are down.
package cri

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/eyewall-k8s/eyewall/pkg/host/internal/remedy"
	"github.com/eyewall-k8s/eyewall/pkg/internal/patience"
)

const (
	// healthTimeout is long for a read over a local socket, yet lets a report say soon that the runtime hangs.
	// It grows for a runtime that is slow.
	healthTimeout = 10 * time.Second
	// queryTimeout is for a question that is asked once, and so must be answered at the first try on the slowest host.
	queryTimeout = patience.Most * healthTimeout
	// maxReconnectDelay replaces gRPC's two minutes, during which a restarted runtime would look dead.
	maxReconnectDelay = time.Second
	// maxMessageSize is the kubelet's own limit, which the list of a full node's pods can need.
	maxMessageSize = 16 << 20
)

// Runtime is a connection to a container runtime. It reconnects by itself and is safe for concurrent use.
type Runtime struct {
	root     string
	endpoint string
	conn     *grpc.ClientConn
	pods     runtimeapi.RuntimeServiceClient
	images   runtimeapi.ImageServiceClient
	limit    patience.Limit
	// manifests holds the last manifest that was parsed for each static pod, by name.
	manifests *sync.Map
	pulls     *pulls
}

// Dial connects to the runtime at the host path socket, which may start with unix://. With no
// socket it takes containerd's or else CRI-O's, whichever answers.
func Dial(ctx context.Context, root, socket string) (*Runtime, error) {
	sockets := []string{"/run/containerd/containerd.sock", "/run/crio/crio.sock"}
	if socket != "" {
		sockets = []string{strings.TrimPrefix(socket, "unix://")}
		if !filepath.IsAbs(sockets[0]) {
			return nil, fmt.Errorf("%q is no runtime socket: give --cri-socket an absolute path", socket)
		}
	}
	var missing []string
	var failures []error
	for _, hostPath := range sockets {
		path, err := filepath.Abs(filepath.Join(root, hostPath))
		if err != nil {
			return nil, fmt.Errorf("find the root directory: %w", err)
		}
		if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
			missing = append(missing, path)
			continue
		}
		r, err := connect(ctx, root, path)
		if err == nil {
			return r, nil
		}
		failures = append(failures, err)
	}
	if len(failures) > 0 {
		return nil, errors.Join(failures...)
	}
	return nil, &remedy.Error{
		Cause: "no container runtime at " + strings.Join(missing, " or "),
		Fix:   "install and start containerd or CRI-O, or name its socket with --cri-socket",
	}
}

func connect(ctx context.Context, root, path string) (*Runtime, error) {
	r := &Runtime{root: root, endpoint: "unix://" + path, manifests: &sync.Map{}, pulls: &pulls{}}
	retry := backoff.DefaultConfig
	retry.BaseDelay, retry.MaxDelay = maxReconnectDelay/10, maxReconnectDelay
	var err error
	r.conn, err = grpc.NewClient(r.endpoint,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithNoProxy(),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: retry, MinConnectTimeout: queryTimeout}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessageSize)))
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", r.endpoint, err)
	}
	r.pods, r.images = runtimeapi.NewRuntimeServiceClient(r.conn), runtimeapi.NewImageServiceClient(r.conn)
	if _, err := r.Version(ctx); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// Endpoint returns the socket as the kubelet wants it: unix://PATH.
func (r *Runtime) Endpoint() string { return r.endpoint }

// Close ends the connection.
func (r *Runtime) Close() error { return r.conn.Close() }

// Version returns the runtime's name and version, such as "containerd v2.3.7".
func (r *Runtime) Version(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	v, err := r.pods.Version(ctx, &runtimeapi.VersionRequest{})
	if err != nil {
		return "", r.explain("ask for its version", err)
	}
	return v.GetRuntimeName() + " " + v.GetRuntimeVersion(), nil
}

// CgroupDriver returns systemd or cgroupfs, or nothing if the runtime does not say.
func (r *Runtime) CgroupDriver(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	if config, err := r.pods.RuntimeConfig(ctx, &runtimeapi.RuntimeConfigRequest{}); err == nil && config.GetLinux() != nil {
		return strings.ToLower(config.GetLinux().GetCgroupDriver().String())
	}
	// containerd 1 lacks that call, and uses cgroupfs unless told otherwise, even under systemd.
	var config struct {
		Containerd struct {
			DefaultRuntimeName string
			Runtimes           map[string]struct{ Options struct{ SystemdCgroup bool } }
		}
	}
	read := r.info(ctx, "config", &config)
	switch runtime, known := config.Containerd.Runtimes[config.Containerd.DefaultRuntimeName]; {
	case !read || !known:
		return ""
	case runtime.Options.SystemdCgroup:
		return "systemd"
	}
	return "cgroupfs"
}

// PluginDirs returns the host paths in which the runtime looks for CNI plugins, or none if it does
// not say. Only containerd does.
func (r *Runtime) PluginDirs(ctx context.Context) []string {
	var config struct{ PluginDirs []string }
	r.info(ctx, "cniconfig", &config)
	return config.PluginDirs
}

// info decodes one of the documents in the runtime's verbose status, and reports whether it could.
func (r *Runtime) info(ctx context.Context, name string, into any) bool {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	st, err := r.pods.Status(ctx, &runtimeapi.StatusRequest{Verbose: true})
	return err == nil && json.Unmarshal([]byte(st.GetInfo()[name]), into) == nil
}

func (r *Runtime) explain(action string, err error) error {
	if errors.Is(err, context.DeadlineExceeded) || status.Code(err) == codes.DeadlineExceeded {
		timeout, stated := errors.AsType[*patience.TimeoutError](err)
		if !stated {
			timeout = &patience.TimeoutError{After: queryTimeout}
		}
		return &remedy.Error{
			Cause: fmt.Sprintf("the runtime at %s %v", r.endpoint, timeout),
			Fix:   "the host may be overloaded; if it is idle, the runtime hangs, so see its log",
		}
	}
	switch st := status.Convert(err); st.Code() {
	case codes.Unimplemented:
		return &remedy.Error{
			Cause: fmt.Sprintf("the runtime at %s does not serve CRI v1", r.endpoint),
			Fix:   `for containerd, take "cri" out of disabled_plugins in /etc/containerd/config.toml and restart it`,
		}
	case codes.Unavailable:
		return &remedy.Error{
			Cause: fmt.Sprintf("the runtime at %s does not answer (%s)", r.endpoint, st.Message()),
			Fix:   "check that it is running and that this user is root",
		}
	default:
		return fmt.Errorf("the runtime at %s: %s: %w", r.endpoint, action, err)
	}
}
