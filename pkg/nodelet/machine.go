package nodelet

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/host/cri"
	"github.com/eyewall-k8s/eyewall/pkg/host/kubelet"
	"github.com/eyewall-k8s/eyewall/pkg/host/proxy"
	"github.com/eyewall-k8s/eyewall/pkg/host/routed"
	"github.com/eyewall-k8s/eyewall/pkg/host/vip"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
	"github.com/eyewall-k8s/eyewall/pkg/internal/patience"
	"github.com/eyewall-k8s/eyewall/pkg/nodelet/internal/standin"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// machine is all that nodelet drives besides files: the runtime, the kubelet, the proxy, the routes and the virtual IP.
type machine struct {
	host      Host
	id, name  string
	addresses []netip.Addr
	log       *slog.Logger
	kubelet   *kubelet.Supervisor
	proxy     *proxy.Proxy
	address   *vip.Keeper
	runtime   watch.Value[*cri.Runtime]
	// leaves is true with --leave-on-shutdown.
	leaves bool
	// started is the last bundle whose kubelet was asked for.
	started watch.Value[*pb.Spec]
	// proxyListener is nil while the bundle has no proxy.
	proxyListener watch.Value[net.Listener]

	kubelets     *kubelets
	checkLimit   patience.Limit
	runtimeLimit patience.Limit
	oldLimit     patience.Limit
	mends        mends
	// nodeUID is that of the host's Node, as it was last seen.
	nodeUID watch.Value[string]
	// obstacle is the latest joinObstacle.
	obstacle watch.Value[string]

	// These belong to the reconcile loop.
	driver                string
	binary, binaryVersion string
	networkRemoved        bool
	retirement            retirement
	bootstrap             bootstrap
	renewal               renewal
	standIns              []*standin.StandIn
}

// hostFacts are what a bundle cannot know about its host.
type hostFacts struct {
	kubelet.Host
	mtu int
}

func newMachine(options RunOptions, self identity.Identity, addresses []string) *machine {
	m := &machine{
		host: options.Host, id: self.ID, name: self.Name, addresses: parseAddresses(addresses), log: options.Log,
		kubelet: kubelet.NewDetachedSupervisor(options.Log, options.KubeletOutput, options.Root),
		proxy:   proxy.New(options.Root, options.Log), kubelets: &kubelets{root: options.Root, log: options.Log},
		leaves: options.LeaveOnShutdown, address: vip.New(options.Root, options.Log),
	}
	m.kubelet.BeforeStart(m.mendCheckpoints)
	return m
}

func parseAddresses(texts []string) []netip.Addr {
	var addresses []netip.Addr
	for _, text := range texts {
		if address, err := netip.ParseAddr(text); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

func (m *machine) close() {
	m.kubelets.close()
	for _, s := range m.standIns {
		s.Wait()
	}
	if runtime := m.runtime.Get(); runtime != nil {
		_ = runtime.Close()
	}
}

func (m *machine) dial(ctx context.Context, spec *pb.Spec) error {
	if m.runtime.Get() != nil {
		return nil
	}
	runtime, err := cri.Dial(ctx, m.host.Root, m.host.CRISocket)
	if err == nil {
		m.runtime.Set(runtime)
		m.logPreflight(ctx, spec)
	}
	return err
}

func (m *machine) inspect(ctx context.Context, spec *pb.Spec) (facts hostFacts, err error) {
	if err := m.dial(ctx, spec); err != nil {
		return facts, err
	}
	facts.Host = kubelet.Inspect(m.host.Root)
	facts.Drains = m.drainsInstead(spec)
	facts.RuntimeEndpoint = m.runtime.Get().Endpoint()
	// The kubelet and the runtime must agree, so the runtime's word beats a guess from the init system.
	if m.driver == "" {
		m.driver = m.runtime.Get().CgroupDriver(ctx)
	}
	facts.CgroupDriver = cmp.Or(m.driver, facts.CgroupDriver)
	if spec.GetNetwork() != nil && len(m.addresses) > 0 {
		facts.mtu, err = routed.MTU(m.addresses[0])
	}
	return facts, err
}

// syncNetwork returns what it had to change.
func (m *machine) syncNetwork(spec *pb.Spec) ([]string, error) {
	if stageBefore(spec, adoption.Addons) {
		// The pod network is the cluster's own, and an abort must leave no trace.
		return nil, nil
	}
	if err := m.host.recordMakers(spec); err != nil {
		return nil, err
	}
	network := spec.GetNetwork()
	if network != nil && !network.GetKeep() {
		m.networkRemoved = false
		return routed.Sync(network)
	}
	// Every pod network needs the host to forward, and few turn that on themselves.
	ipv6 := slices.ContainsFunc(m.addresses, netip.Addr.Is6)
	err := routed.EnableForwarding(ipv6)
	if spec.GetRequirements().GetNetworkProvider() == string(config.Flannel) {
		err = errors.Join(err, routed.EnableBridgeFilter(ipv6))
	}
	if network == nil && !m.networkRemoved {
		err = errors.Join(err, routed.Remove())
		m.networkRemoved = err == nil
	}
	return nil, err
}

// start runs the proxy and the kubelet that spec describes, and returns the hash of that kubelet.
// now is the leader's time, or zero.
func (m *machine) start(ctx context.Context, spec *pb.Spec, facts hostFacts, now time.Time) (string, error) {
	proxyErr := m.setProxy(ctx, spec.GetProxy())
	wanted := spec.GetKubelet()
	// The next release compares this with its own, so a change of its form would restart every kubelet.
	hash := strings.Join([]string{wanted.GetRestartHash(), m.id, facts.CgroupDriver, facts.ResolvConf, facts.RuntimeEndpoint}, " ")
	if facts.Drains {
		hash += " drains"
	}
	if err := m.findBinary(ctx, wanted); err != nil {
		return hash, err
	}
	var bootstrapErr, networkErr error
	// Until then Kubernetes has no token of ours, so a kubelet that lost its certificate could get no other.
	if !stageBefore(spec, adoption.Addons) {
		bootstrapErr, networkErr = m.mendBootstrap(ctx, wanted, hash, now), m.followNode(ctx, spec)
	}
	m.kubelet.Set(&kubelet.Process{Path: m.binary, Args: wanted.GetArgs(), Hash: hash, Server: wanted.GetServer()})
	m.started.Set(spec)
	return hash, cmp.Or(proxyErr, bootstrapErr, networkErr)
}
