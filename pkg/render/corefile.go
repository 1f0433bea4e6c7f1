package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/corefile"
)

// zoneBlock takes a zone's name and its resolvers.
const zoneBlock = `%s:53 {
    errors
    prometheus :9153
    forward . %s
    cache 30
    loop
    loadbalance
}
`

// corefileOf returns CoreDNS's configuration. A directive of the user's replaces ours of the same name.
func corefileOf(domain string, user config.CoreDNSSettings, extra []corefile.Entry) string {
	ours := []string{
		"errors",
		"log . {\n        class error\n    }",
		"health {\n        lameduck 5s\n    }",
		"ready",
		"kubernetes " + domain + " in-addr.arpa ip6.arpa {\n        pods insecure\n        fallthrough in-addr.arpa ip6.arpa\n    }",
		"prometheus :9153",
		"forward . " + cmp.Or(strings.Join(user.Forward, " "), "/etc/resolv.conf"),
		// Answers about the cluster come from memory, so caching them would only delay a new Service.
		fmt.Sprintf("cache 30 {\n        disable success %s\n        disable denial %[1]s\n    }", domain),
		"loop",
		"reload",
		"loadbalance",
	}
	var directives []string
	var servers strings.Builder
	for _, zone := range user.Zones {
		fmt.Fprintf(&servers, zoneBlock, zone.Name, strings.Join(zone.Forward, " "))
	}
	for _, entry := range extra {
		if entry.IsServer() {
			servers.WriteString(entry.Text + "\n")
			continue
		}
		directives = append(directives, entry.Text)
		if name := entry.Words[0]; name != "forward" || entry.ForwardsAll() {
			ours = slices.DeleteFunc(ours, func(directive string) bool { return strings.Fields(directive)[0] == name })
		}
	}
	// The user's come first, since of two forward directives the first that matches a name answers.
	return ".:53 {\n    " + strings.Join(append(directives, ours...), "\n    ") + "\n}\n" + servers.String()
}
