package preflight

import (
	"net/netip"
	"testing"
)

// zonesText is abridged from what firewalld 1.3 prints.
const zonesText = `public (active)
  target: default
  interfaces: eth0
  sources: 
  ports: 2379-2380/tcp 8472/udp
  rich rules: 
	rule family="ipv4" source address="192.0.2.9" accept

trusted (active)
  target: ACCEPT
  interfaces: 
  sources: 10.16.0.0/12 ipset:friends
  ports: 
`

func TestWhatAZoneLetsThrough(t *testing.T) {
	zones := parseZones(zonesText)
	for p, want := range map[port]bool{
		{2379, "tcp"}: true, {2380, "tcp"}: true, {2381, "tcp"}: false, {8472, "udp"}: true, {8472, "tcp"}: false,
	} {
		if zones["public"].opens(p) != want || !zones["trusted"].opens(p) || zones["unknown"].opens(p) {
			t.Errorf("%s is judged wrongly", p)
		}
	}
	for prefix, want := range map[string]bool{"10.20.0.0/14": true, "10.16.0.0/11": false, "10.3.0.0/24": false, "fd00::/56": false} {
		if zones["trusted"].covers(netip.MustParsePrefix(prefix)) != want {
			t.Errorf("%s is judged wrongly", prefix)
		}
	}
}

func FuzzZones(f *testing.F) {
	f.Add(zonesText)
	f.Fuzz(func(t *testing.T, text string) {
		for name, z := range parseZones(text) {
			if name == "" || z.opens(port{10250, "tcp"}) && len(z["ports"])+len(z["target"]) == 0 {
				t.Errorf("the zone %q is %v", name, z)
			}
		}
	})
}
