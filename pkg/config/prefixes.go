package config

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Prefixes is one address range, or two of different families. It is written "v4,v6".
type Prefixes []netip.Prefix

// String returns the ranges with a comma between them, as Kubernetes flags take them.
func (p Prefixes) String() string {
	parts := make([]string, len(p))
	for i, prefix := range p {
		parts[i] = prefix.String()
	}
	return strings.Join(parts, ",")
}

// Contains reports whether addr lies in one of the ranges.
func (p Prefixes) Contains(addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	return slices.ContainsFunc(p, func(prefix netip.Prefix) bool { return prefix.Contains(addr) })
}

// MarshalText implements encoding.TextMarshaler.
func (p Prefixes) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads ranges with commas between them.
func (p *Prefixes) UnmarshalText(text []byte) error {
	var parsed Prefixes
	for _, part := range strings.FieldsFunc(string(text), func(r rune) bool { return r == ',' || r == ' ' }) {
		prefix, err := netip.ParsePrefix(part)
		if err != nil {
			return fmt.Errorf("%s is not an address range; write one such as 10.20.0.0/14, or 10.20.0.0/14,fd00:20::/56 for dual stack", shown(part))
		}
		parsed = append(parsed, prefix)
	}
	*p = parsed
	return nil
}
