package rpc

import (
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// DefaultPort is where controlplane-d listens.
const DefaultPort = 7443

// ServersHeader is the response header in which a controller names all of them, so that clients keep up.
const ServersHeader = "eyewall-servers"

// AuthoritiesHeader is the response header with the fingerprint of the CAs that a client should trust.
// A client that trusts others should renew its credentials.
const AuthoritiesHeader = "eyewall-authorities"

var hostName = regexp.MustCompile(`^[A-Za-z0-9_.-]+$`)

// ParseServers splits a comma-separated list of HOST or HOST:PORT, and adds the default port.
func ParseServers(list string) ([]string, error) {
	var servers []string
	for item := range strings.SplitSeq(list, ",") {
		item = strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(item), "https://"), "/")
		host, port, err := net.SplitHostPort(item)
		if err != nil {
			host, port = strings.Trim(item, "[]"), strconv.Itoa(DefaultPort)
		}
		number, err := strconv.ParseUint(port, 10, 16)
		if !hostName.MatchString(host) && net.ParseIP(host) == nil || err != nil || number == 0 {
			return nil, fmt.Errorf("--server: %q is not HOST:PORT, such as 192.0.2.11:%d", item, DefaultPort)
		}
		servers = append(servers, net.JoinHostPort(host, port))
	}
	return servers, nil
}

// WithFallbacks returns servers, and after them those of others that are DNS names. A name can be
// pointed at new controllers when all the old addresses are gone.
func WithFallbacks(servers, others []string) []string {
	all := slices.Clone(servers)
	for _, other := range others {
		if host, _, _ := net.SplitHostPort(other); net.ParseIP(host) == nil && !slices.Contains(all, other) {
			all = append(all, other)
		}
	}
	return all
}
