package resolver

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPodsGetNoLoopbackServerWhereThereIsAnother(t *testing.T) {
	const (
		ownFile           = "/etc/kubernetes/resolv.conf"
		stub, far         = "nameserver 127.0.0.1\n", "nameserver 192.0.2.53\n"
		resolved, dnsmasq = "/run/systemd/resolve/resolv.conf", "/run/dnsmasq/resolv.conf"
	)
	for _, tc := range []struct {
		files map[string]string
		want  Choice
		fault string
	}{
		{map[string]string{hostFile: "# " + stub + far, resolved: far}, Choice{}, ""},
		{map[string]string{hostFile: stub, resolved: far}, Choice{Path: resolved}, ""},
		{map[string]string{hostFile: stub, dnsmasq: far}, Choice{Path: dnsmasq}, ""},
		{map[string]string{hostFile: "search lan\n" + stub + "nameserver ::1\n" + far}, Choice{ownFile, "search lan\n" + far}, ""},
		{map[string]string{hostFile: stub, resolved: stub + far}, Choice{ownFile, far}, ""},
		{map[string]string{hostFile: stub}, Choice{}, "/etc/resolv.conf names the resolver 127.0.0.1"},
		{map[string]string{hostFile: "nameserver\t0.0.0.0"}, Choice{}, "0.0.0.0"},
		{map[string]string{hostFile: stub, resolved: "nameserver ::1\n"}, Choice{Path: resolved}, resolved + " names the resolver ::1"},
		{map[string]string{hostFile: "nameserver none\n"}, Choice{}, "no resolver"},
		{nil, Choice{}, "no resolver"},
	} {
		root := t.TempDir()
		put := func(path, text string) {
			if err := os.MkdirAll(filepath.Dir(root+path), 0o700); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(root+path, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		for path, text := range tc.files {
			put(path, text)
		}
		got := Choose(root)
		if got.Text != "" {
			put(got.Path, got.Text)
		}
		fault, loops := Fault(root, got.Path)
		if got != tc.want || !strings.Contains(fault, tc.fault) || (fault == "") != (tc.fault == "") || loops != strings.Contains(fault, "loop") {
			t.Errorf("%q gave %+v, %q, %v", tc.files, got, fault, loops)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("search lan\nnameserver 127.0.0.1\nnameserver fe80::1%eth0\nnameserver ::ffff:127.0.0.2")
	f.Fuzz(func(t *testing.T, text string) {
		first := parse(text)
		if again := parse(first.rest); len(again.loopback) > 0 || again.others != first.others || again.rest != first.rest {
			t.Errorf("%+v became %+v", first, again)
		}
	})
}
