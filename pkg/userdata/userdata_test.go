package userdata

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	"github.com/eyewall-k8s/eyewall/pkg/secrets"
)

// fullCluster names files, has a password, and has no pod network but its addons.
func fullCluster(live *config.Cluster) *config.Cluster {
	files := map[string]string{
		"password": "the-registry-password", "policy": "a: \"b\"\n\t$c %d\n",
		"cni.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: the-network, namespace: default}}",
		"app.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: the-app, namespace: default}}",
	}
	return testca.Must(config.Load([]byte(plainCluster+`
network: {provider: none}
cloudProvider: external
images: {registry: "registry.example:5000"}
registries: [{name: "registry.example:5000", username: eyewall, passwordFile: password}]
apiServer: {extraFiles: [{name: policy, file: policy}]}
addons:
  - {name: network, files: [cni.yaml], systemTolerations: true}
  - {name: app, files: [app.yaml], dependsOn: [network, coredns]}
`), config.Options{Live: live, ReadFile: func(name string) ([]byte, error) { return []byte(files[name]), nil }}))
}

func TestTheFirstRevisionStandsAloneAndLacksOnlyTheAddons(t *testing.T) {
	for _, format := range formats {
		o := founder(format)
		o.Cluster = fullCluster(nil)
		first := testca.Must(config.Load([]byte(effectOf(o).files[clusterPath]), config.Options{}))
		if len(first.Addons) != 0 || len(o.Cluster.Addons) != 2 {
			t.Fatalf("%s: the host gets %d addons, and the caller keeps %d", format, len(first.Addons), len(o.Cluster.Addons))
		}
		whole := fullCluster(first)
		if first.Addons = whole.Addons; !bytes.Equal(first.JSON(), whole.JSON()) {
			t.Errorf("%s: with the addons it is\n%s\nwant\n%s", format, first.JSON(), whole.JSON())
		}
	}
}

func TestAHostThatJoinsGetsOnlyItsTokenAndTheSandboxImage(t *testing.T) {
	for _, format := range formats {
		for role, command := range map[Role]string{Worker: "nodelet join", Controller: "controlplane-d join"} {
			o := joiner(format, role)
			plain := effectOf(o)
			o.Cluster = fullCluster(nil)
			full := effectOf(o)
			if strings.ReplaceAll(fmt.Sprint(plain), "registry.k8s.io/pause:", "registry.example:5000/pause:") != fmt.Sprint(full) ||
				!strings.Contains(fmt.Sprint(full), `"registry.example:5000/pause:3.10.2"`) {
				t.Errorf("%s, %s: the cluster file must change the sandbox image, and nothing else:\n%v", format, role, full)
			}
			path := "/etc/eyewall/" + string(role) + ".token"
			if full.files[path] != o.Token.Reveal() || !full.private[path] || strings.Count(fmt.Sprint(full), o.Token.Reveal()) != 1 ||
				!strings.Contains(full.files[unitPath], command+" --keep-trying --server=192.0.2.12:7443 --token-file "+path) {
				t.Errorf("%s, %s: the token is not in its private file alone, or the unit does not use it:\n%v", format, role, full)
			}
		}
	}
}

func TestTheSameOptionsGiveTheSameBytes(t *testing.T) {
	for _, format := range formats {
		o, again := founder(format), founder(format)
		o.Cluster, again.Cluster = fullCluster(nil), fullCluster(nil)
		if !bytes.Equal(Compress(testca.Must(Make(o))), Compress(testca.Must(Make(again)))) {
			t.Errorf("%s differs from one call to the next", format)
		}
	}
}

func TestEachMistakeNamesItsField(t *testing.T) {
	const signed = "files.example/x?signature=hidden"
	for _, test := range []struct {
		field, says string
		change      func(*Options)
	}{
		{"Format", "cloud-init or ignition", func(o *Options) { o.Format = "butane" }},
		{"Role", "controller or worker", func(o *Options) { o.Role = "" }},
		{"Secrets", "no worker may have", func(o *Options) { o.Token, o.Secrets = nil, someSet().Secrets }},
		{"Secrets", "damaged", func(o *Options) { o.Role, o.Token, o.Secrets = Controller, nil, &secrets.Secrets{} }},
		{"Token", "cannot be combined", func(o *Options) { o.Role, o.Secrets = Controller, someSet().Secrets }},
		{"Token", "is missing", func(o *Options) { o.Token = nil }},
		{"Token", "cannot be used", func(o *Options) { o.Token = &identity.JoinToken{} }},
		{"LeaveOnShutdown", "only for workers", func(o *Options) { o.Role, o.LeaveOnShutdown = Controller, true }},
		{"Servers", "nowhere to join", func(o *Options) { o.Servers = nil }},
		{"Servers", "not HOST", func(o *Options) { o.Servers = []string{"a", ""} }},
		{"Servers", "not HOST", func(o *Options) { o.Servers = []string{"[fe80::1%h]:7443"} }},
		{"Hostname", "lower-case", func(o *Options) { o.Hostname = "Node_1" }},
		{"Hostname", "up to 64", func(o *Options) { o.Hostname = strings.Repeat("a.", 32) + "a" }},
		{"Hostname", "calls itself", func(o *Options) { o.Hostname = "localhost" }},
		{"Address", "IPv4,IPv6", func(o *Options) { o.Address = "192.0.2.1,192.0.2.0/24" }},
		{"Address", "IPv4,IPv6", func(o *Options) { o.Address = "fe80::1%h" }},
		{"Package.URL", "http or https", func(o *Options) { o.Package.URL = "" }},
		{"Package.URL", "http or https", func(o *Options) { o.Package.URL = "-o" + signed }},
		{"Package.URL", "white space", func(o *Options) { o.Package.URL = "https://" + signed + "\n" }},
		{"Package.URL", "password", func(o *Options) { o.Package.URL = "https://me:hidden@" + signed }},
		{"Package.URL", "http or https", func(o *Options) { *o = founder(Ignition); o.Package.URL = "file:///x" }},
		{"Package.SHA256", "64 hex", func(o *Options) { o.Package.SHA256 += "\n" }},
		{"CNIPlugins.URL", "only for Ignition", func(o *Options) { o.CNIPlugins = o.Package }},
		{"CNIPlugins.URL", "required for Ignition", func(o *Options) { o.Format = Ignition }},
		{"Cluster", "is missing", func(o *Options) { o.Cluster = nil }},
		{"Cluster", "images.registry", func(o *Options) { o.Cluster.Images.Registry = "a.example/'|" }},
		{"MaxSize", "negative", func(o *Options) { o.MaxSize = -1 }},
	} {
		o := joiner(CloudInit, Worker)
		test.change(&o)
		data, err := Make(o)
		if mistake, ok := errors.AsType[*OptionError](err); !ok || mistake.Field != test.field || data != nil ||
			!strings.Contains(mistake.Problem, test.says) || strings.Contains(err.Error(), "hidden") {
			t.Errorf("got %v, want %s and %q", err, test.field, test.says)
		}
	}
}

func TestTheSizeIsLimited(t *testing.T) {
	for _, format := range formats {
		o := founder(format)
		var noise strings.Builder
		for noise.Len() < DefaultMaxSize {
			noise.WriteString(rand.Text())
		}
		o.Cluster.APIServer.ExtraFiles = []config.File{{Name: "noise", Content: noise.String()}}
		if _, err := Make(o); err == nil || !strings.Contains(err.Error(), "MaxSize is 16384 bytes") {
			t.Errorf("%s: got %v", format, err)
		}
		o.MaxSize = 2 * DefaultMaxSize
		o.MaxSize = len(testca.Must(Make(o)))
		testca.Must(Make(o))
		o.MaxSize--
		if _, err := Make(o); err == nil {
			t.Errorf("%s: it took one byte too many", format)
		}
	}
}

func TestTextIsRefusedOrCannotLeaveItsFlag(t *testing.T) {
	inert := regexp.MustCompile(`\n  \S*nodelet join --keep-trying` +
		`( --(server|name|address)=([\w.,:/-]+|"[\w.,:\[\]-]+"))+ --token-file \S+; \\\n`)
	pieces := []string{"a", "b.c", "192.0.2.1", "::1", "[::1]", ":80", "/24", ",", "-", "'", `"`, "$", "%", "\n", " ", ";", "`", `\`, "*"}
	text := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 3), func(s []string) string { return strings.Join(s, "") })
	rapid.Check(t, func(t *rapid.T) {
		o, value := joiner(rapid.SampledFrom(formats).Draw(t, "format"), Worker), text.Draw(t, "text")
		*rapid.SampledFrom([]*string{&o.Servers[0], &o.Hostname, &o.Address}).Draw(t, "field") = value
		if data, err := Make(o); err == nil && !inert.MatchString(read(o.Format, data).files[unitPath]) {
			t.Fatalf("%q gave\n%s", value, data)
		}
	})
}

func TestAURLReachesCurlAndIgnitionAsItWasGiven(t *testing.T) {
	for _, rest := range []string{"'", `"`, "$HOME", "$(pwd)", "`pwd`", "';pwd;'", "%20%h", `\'\`, "a&b=c#d", "{{a}}[1-2]*", "<a>|b"} {
		o := joiner(CloudInit, Worker)
		o.Package.URL += "?" + rest
		line := regexp.MustCompile(`(?m)^curl .*`).FindString(effectOf(o).script)
		command := exec.CommandContext(t.Context(), "sh", "-c", `curl() { shift 7; printf '%s\n' "$@"; }; `+line)
		command.Dir = t.TempDir()
		if out, err := command.CombinedOutput(); err != nil || string(out) != o.Package.URL+"\n" {
			t.Errorf("for %s, curl got %q: %v", o.Package.URL, out, err)
		}

		o = joiner(Ignition, Worker)
		o.Package.URL += "?" + rest
		if got := effectOf(o).files["/opt/eyewall/release.tar.gz"]; got != o.Package.URL {
			t.Errorf("for %s, Ignition got %s", o.Package.URL, got)
		}
	}
}

func TestTheNameAndTheAddressReachTheHost(t *testing.T) {
	for format, names := range map[Format]string{CloudInit: "\nhostname: \"no\"\n", Ignition: `"/etc/hostname"`} {
		o := founder(format)
		o.Hostname, o.Address, o.Servers = "no", "10.0.0.0/8,2001:db8::1", []string{"2001:db8::2", "b.example"}
		data := testca.Must(Make(o))
		want := `--server="[2001:db8::2]:7443,b.example:7443" --name=no --address=10.0.0.0/8,2001:db8::1 `
		if !strings.Contains(read(format, data).files[unitPath], want) || !strings.Contains(string(data), names) {
			t.Errorf("got\n%s", data)
		}
	}
}
