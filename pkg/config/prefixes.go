package config

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Prefixes is one address range, or two of different families. It is written "v4,v6".
type Prefixes []netip.Prefix

// maxPrefixes is where reading stops. The rule that there are at most two has its own words.
const maxPrefixes = 1000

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
	for part := range strings.FieldsFuncSeq(string(text), func(r rune) bool { return r == ',' || r == ' ' }) {
		prefix, err := netip.ParsePrefix(part)
		if err != nil {
			return fmt.Errorf("%s is not an address range; write one such as 10.20.0.0/14, or 10.20.0.0/14,fd00:20::/56 for dual stack", shown(part))
		}
		if parsed = append(parsed, prefix); len(parsed) > maxPrefixes {
			return fmt.Errorf(`has more than %d ranges; write one, or "v4,v6" for dual stack`, maxPrefixes)
		}
	}
	*p = parsed
	return nil
}
