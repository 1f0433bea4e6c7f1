package config

import "net/netip"

// Prefixes is one address range, or two of different families. It is written "v4,v6".
type Prefixes []netip.Prefix
