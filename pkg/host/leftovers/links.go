package leftovers

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/eyewall-k8s/eyewall/pkg/host/internal/netdump"
)

// removeLinks takes their addresses, routes and neighbours with them.
func removeLinks(byType map[string]*regexp.Regexp) error {
	if len(byType) == 0 {
		return nil
	}
	links, err := netdump.Links()
	if err != nil {
		return fmt.Errorf("list the interfaces: %w", err)
	}
	var failures []error
	for _, link := range links {
		if !matches(byType[link.Type()], link.Attrs().Name) {
			continue
		}
		// One end of a pair goes with the other.
		if err := netlink.LinkDel(link); err != nil && !errors.Is(err, unix.ENODEV) {
			failures = append(failures, fmt.Errorf("delete the interface %s: %w", link.Attrs().Name, err))
		}
	}
	return errors.Join(failures...)
}
