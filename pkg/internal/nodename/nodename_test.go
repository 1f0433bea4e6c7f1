package nodename

import "testing"

func TestCheckNew(t *testing.T) {
	for name, refused := range map[string]bool{
		"localhost": true, "LocalHost.": true, "localhost.localdomain": true, "localhost.example.com": true, "w1.localhost": true,
		"localhost4.localdomain4": true, "localhost6": true, "ip6-localhost": true, "ip6-loopback": true,
		"w1": false, "w1.localdomain": false, "localhost-1": false, "notlocalhost": false, "w1.localhost.example.com": false, "": false,
	} {
		if err := CheckNew(name); (err != nil) != refused {
			t.Errorf("%q: got %v", name, err)
		}
	}
}
