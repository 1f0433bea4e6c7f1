package leftovers

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/host/internal/netdump"
)

const (
	// These routing tables lead packets to and from Cilium's proxy.
	toProxyTable, fromProxyTable = 2004, 2005
	// movedLocalPriority is where Cilium moves the rule for local addresses, to put its own before it.
	movedLocalPriority = 100
	// asideSuffix marks another network's CNI config that Cilium has put out of use.
	asideSuffix = ".cilium_bak"
)

// undoCilium undoes what Cilium does to things that are not its own.
func undoCilium(root string) error {
	return errors.Join(removeFilters(), removeRules(netlink.FAMILY_V4), removeRules(netlink.FAMILY_V6), restoreConfigs(root))
}

// removeFilters takes Cilium's programs off the host's own interfaces, where kernels before 6.6 keep them as tc filters.
func removeFilters() error {
	links, err := netdump.Links()
	for _, link := range links {
		for _, parent := range []uint32{netlink.HANDLE_MIN_INGRESS, netlink.HANDLE_MIN_EGRESS} {
			// An interface may have gone since it was listed.
			filters, _ := netlink.FilterList(link, parent)
			for _, filter := range filters {
				if program, ok := filter.(*netlink.BpfFilter); ok && strings.HasPrefix(program.Name, "cil_") {
					err = errors.Join(err, netlink.FilterDel(filter))
				}
			}
		}
	}
	if err != nil {
		return fmt.Errorf("remove its tc filters: %w", err)
	}
	return nil
}

func removeRules(family int) error {
	rules, err := netlink.RuleList(family)
	if errors.Is(err, unix.EAFNOSUPPORT) || errors.Is(err, unix.EOPNOTSUPP) {
		return nil
	}
	localFirst := slices.ContainsFunc(rules, func(r netlink.Rule) bool { return r.Table == unix.RT_TABLE_LOCAL && r.Priority <= 0 })
	for _, rule := range rules {
		rule.Family = family
		switch {
		case rule.Table == toProxyTable, rule.Table == fromProxyTable:
			err = errors.Join(err, netlink.RuleDel(&rule))
		case rule.Table == unix.RT_TABLE_LOCAL && rule.Priority == movedLocalPriority && !localFirst:
			// The host answers at none of its addresses without this rule, so the old one stays unless the new one is there.
			first := rule
			first.Priority = 0
			addErr := netlink.RuleAdd(&first)
			if err = errors.Join(err, addErr); addErr == nil {
				err = errors.Join(err, netlink.RuleDel(&rule))
			}
		}
	}
	for _, table := range []int{toProxyTable, fromProxyTable} {
		routes, listErr := netlink.RouteListFiltered(family, &netlink.Route{Table: table}, netlink.RT_FILTER_TABLE)
		err = errors.Join(err, listErr)
		for _, route := range routes {
			// The kernel refuses state flags, such as linkdown, in a request.
			route.Flags = 0
			err = errors.Join(err, netlink.RouteDel(&route))
		}
	}
	if err != nil {
		return fmt.Errorf("remove its routing rules: %w", err)
	}
	return nil
}

func restoreConfigs(root string) (err error) {
	paths, _ := filepath.Glob(filepath.Join(root, bundle.CNIConfigDir, "*"+asideSuffix))
	for _, path := range paths {
		if _, statErr := os.Lstat(strings.TrimSuffix(path, asideSuffix)); errors.Is(statErr, os.ErrNotExist) {
			err = errors.Join(err, os.Rename(path, strings.TrimSuffix(path, asideSuffix)))
		}
	}
	return err
}
