package checks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/eyewall-k8s/eyewall/pkg/internal/patience"
	"github.com/eyewall-k8s/eyewall/pkg/kube"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// serviceConnections is enough that one of them very likely meets each apiserver behind the Service.
	serviceConnections = 16
	// networkTimeout is short, since a host whose Services have never worked waits it out before each change. It grows with the round's.
	networkTimeout = time.Second
)

// services connects to the one Service that every cluster has.
func services(ctx context.Context, view *kube.NodeView) error {
	service, err := view.APIService(ctx)
	if err != nil {
		return fmt.Errorf("read the Service default/kubernetes: %w", err)
	}
	if len(service.Spec.Ports) == 0 {
		return errors.New("the Service default/kubernetes has no port")
	}
	address := net.JoinHostPort(service.Spec.ClusterIP, strconv.Itoa(int(service.Spec.Ports[0].Port)))
	var group errgroup.Group
	for range serviceConnections {
		group.Go(func() error {
			conn, err := (&net.Dialer{Timeout: patience.For(ctx, networkTimeout)}).DialContext(ctx, "tcp", address)
			if err != nil {
				return fmt.Errorf("the Service default/kubernetes no longer answers on this host: %w", err)
			}
			return conn.Close()
		})
	}
	return group.Wait()
}

// dnsSettings are what the kubelet gives to pods.
type dnsSettings struct {
	Servers []string `json:"clusterDNS"`
	Domain  string   `json:"clusterDomain"`
}

func dnsOf(kubelet *pb.Kubelet) (settings dnsSettings, err error) {
	if err := json.Unmarshal(kubelet.GetConfig(), &settings); err != nil {
		return settings, fmt.Errorf("read the kubelet's config: %w", err)
	}
	for _, arg := range kubelet.GetArgs() {
		if servers, ok := strings.CutPrefix(arg, "--cluster-dns="); ok {
			settings.Servers = strings.Split(servers, ",")
		}
	}
	if len(settings.Servers) == 0 {
		return settings, errors.New("the kubelet gives pods no DNS server")
	}
	return settings, nil
}

// dns asks the server that a new pod would ask first.
func dns(ctx context.Context, kubelet *pb.Kubelet) error {
	settings, err := dnsOf(kubelet)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience.For(ctx, networkTimeout))
	defer cancel()
	server, name := net.JoinHostPort(settings.Servers[0], "53"), "kubernetes.default.svc."+settings.Domain+"."
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, network, server)
	}}
	_, err = resolver.LookupHost(ctx, name)
	if failure, ok := errors.AsType[*net.DNSError](err); ok {
		// Its own text names the server in the host's resolv.conf, which was not asked.
		return fmt.Errorf("%s no longer resolves %s on this host: %s", settings.Servers[0], name, failure.Err)
	}
	return err
}
