package routed

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/eyewall-k8s/eyewall/pkg/host/internal/netdump"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Protocol marks our routes, which `ip route show proto 109` lists. Neither the kernel nor iproute2
// gives the number to anyone.
const Protocol = 109

// maxRouteErrors keeps the report of a host that is on the wrong link from naming every other node.
const maxRouteErrors = 3

type route struct {
	subnet  netip.Prefix
	gateway netip.Addr
}

func (r route) String() string { return fmt.Sprintf("the route to %s via %s", r.subnet, r.gateway) }

// wantedRoutes returns those that lead to other hosts, and what is wrong with any it cannot read.
func wantedRoutes(routes []*pb.Route, own []netip.Prefix) (wanted []route, failures []error) {
	for _, r := range routes {
		subnet, subnetErr := netip.ParsePrefix(r.GetSubnet())
		gateway, gatewayErr := netip.ParseAddr(r.GetGateway())
		switch {
		case slices.Contains(own, subnet.Masked()):
		case subnetErr != nil || gatewayErr != nil || subnet.Addr().Is4() != gateway.Is4():
			failures = append(failures,
				fmt.Errorf("no route to %q via %q: that node needs an --address of the subnet's family", r.GetSubnet(), r.GetGateway()))
		default:
			wanted = append(wanted, route{subnet.Masked(), gateway})
		}
	}
	return wanted, failures
}

func (c *changes) routes(routes []*pb.Route, own []netip.Prefix) error {
	wanted, failures := wantedRoutes(routes, own)
	present, err := ourRoutes()
	if err != nil {
		return err
	}
	isWanted, isPresent := sets.New(wanted...), sets.New[route]()
	for _, p := range present {
		isPresent.Insert(routeOf(p))
	}
	for _, r := range wanted {
		if isPresent.Has(r) {
			continue
		}
		if err := r.add(); err != nil {
			failures = append(failures, err)
		} else {
			c.note("added %s", r)
		}
	}
	for _, p := range present {
		if isWanted.Has(routeOf(p)) {
			continue
		}
		// The kernel refuses state flags, such as linkdown, in a request.
		p.Flags = 0
		switch err := netlink.RouteDel(&p); {
		case err == nil:
			c.note("removed %s", routeOf(p))
		case !errors.Is(err, unix.ESRCH): // One that was replaced above has gone already.
			failures = append(failures, fmt.Errorf("remove %s: %w", routeOf(p), err))
		}
	}
	if more := len(failures) - maxRouteErrors; more > 0 {
		failures = append(failures[:maxRouteErrors], fmt.Errorf("and %d more routes failed", more))
	}
	return errors.Join(failures...)
}

func ourRoutes() ([]netlink.Route, error) {
	routes, err := netdump.Routes(netlink.FAMILY_ALL)
	if err != nil {
		return nil, fmt.Errorf("list this host's routes: %w", err)
	}
	return slices.DeleteFunc(routes, func(r netlink.Route) bool { return r.Protocol != Protocol }), nil
}

func routeOf(r netlink.Route) route { return route{netdump.Prefix(r.Dst), netdump.Addr(r.Gw)} }

// add replaces any other route to the subnet, such as one left by an earlier pod network.
func (r route) add() error {
	err := netlink.RouteReplace(&netlink.Route{
		Dst:      &net.IPNet{IP: r.subnet.Addr().AsSlice(), Mask: net.CIDRMask(r.subnet.Bits(), r.subnet.Addr().BitLen())},
		Gw:       r.gateway.AsSlice(),
		Protocol: Protocol,
	})
	switch {
	case errors.Is(err, unix.ENETUNREACH), errors.Is(err, unix.EHOSTUNREACH):
		return fmt.Errorf("add %s: that node is not on this host's link, which the routed network needs; "+
			"across routers, use flannel or cilium", r)
	case err != nil:
		return fmt.Errorf("add %s: %w", r, err)
	default:
		return nil
	}
}
