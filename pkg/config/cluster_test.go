package config

import (
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"
)

func TestAddresses(t *testing.T) {
	n := mustLoad(t, fullFile(t)).Network
	for _, tc := range []struct {
		got  any
		want string
	}{
		{n.APIServerIPs(), "[10.96.0.1 fd00:96::1]"},
		{n.DNSIPs(), "[10.96.0.10 fd00:96::a]"},
		{n.NodeSubnets(0), "10.64.0.0/24,fd00:64::/64"},
		{n.NodeSubnets(255), "10.64.255.0/24,fd00:64:0:ff::/64"},
		{n.NodeSubnets(256), ""},
		{n.NodeSubnets(-1), ""},
		{defaults().Network.NodeSubnets(257), "10.21.1.0/24"},
		{n.PodCIDR.Contains(netip.MustParseAddr("::ffff:10.64.1.1")), "true"},
		{n.PodCIDR.Contains(netip.MustParseAddr("fd00:65::1")), "false"},
	} {
		if got := fmt.Sprint(tc.got); got != tc.want {
			t.Errorf("got %s, want %s", got, tc.want)
		}
	}
}

func TestMaxNodes(t *testing.T) {
	for network, want := range map[string]int{
		"":                                       1024,
		"provider: routed":                       250,
		"provider: routed, podCIDR: 10.8.0.0/24": 1,
		"podCIDR: '10.8.0.0/16,fd00::/60', serviceCIDR: '10.3.0.0/24,fd01::/112'": 16,
	} {
		if got := mustLoad(t, minimal+"network: {"+network+"}").MaxNodes(); got != want {
			t.Errorf("%s: got %d, want %d", network, got, want)
		}
	}
}

func TestWave(t *testing.T) {
	for _, tc := range []struct {
		size          string
		workers, want int
	}{{"10%", 0, 1}, {"10%", 19, 1}, {"10%", 250, 25}, {"100%", 7, 7}, {"3", 100, 3}, {"", 100, 1}} {
		if got := (Rollout{MaxUnavailable: tc.size}).Wave(tc.workers); got != tc.want {
			t.Errorf("%q of %d: got %d, want %d", tc.size, tc.workers, got, tc.want)
		}
	}
}

func TestContentsCanBeStoredApart(t *testing.T) {
	want := mustLoad(t, fullFile(t))
	stripped := want.Clone()
	var texts []string
	for _, content := range stripped.Contents() {
		texts, *content = append(texts, *content), ""
	}
	if len(texts) != 3 || strings.Contains(string(stripped.JSON()), "password") {
		t.Fatalf("got %d texts, and left %s", len(texts), stripped.JSON())
	}
	got, err := FromJSON(stripped.JSON())
	if err != nil {
		t.Fatal(err)
	}
	for i, content := range got.Contents() {
		*content = texts[i]
	}
	wantSame(t, got, want)
}

// wipe zeroes all that can be reached from v, so that whatever shares memory with it changes too.
func wipe(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			wipe(v.Elem())
		}
	case reflect.Struct:
		for f, value := range v.Fields() {
			if f.IsExported() {
				wipe(value)
			}
		}
	case reflect.Slice:
		for i := range v.Len() {
			wipe(v.Index(i))
		}
	case reflect.Map:
		v.Clear()
	default:
	}
	if v.CanSet() {
		v.SetZero()
	}
}

func TestCloneSharesNothing(t *testing.T) {
	c := mustLoad(t, fullFile(t))
	clone := c.Clone()
	wantSame(t, clone, c)
	wipe(reflect.ValueOf(clone))
	wantSame(t, c, mustLoad(t, fullFile(t)))
}

func TestYAMLKeepsManifestsReadable(t *testing.T) {
	c := mustLoad(t, minimal+`etcd: {extraFiles: [{name: a, content: "one \n\ttwo 🙂\n"}]}`)
	if want := "    - name: a\n      content: |\n        one \n        \ttwo 🙂\n"; !strings.Contains(string(c.YAML()), want) {
		t.Errorf("%q is missing from:\n%s", want, c.YAML())
	}
}

// anyText favours what YAML treats specially.
func anyText() *rapid.Generator[string] {
	piece := rapid.OneOf(
		rapid.SampledFrom([]string{
			"\n", "\n", " ", "\t", "\r", "a", "#", ":", "-", "---", "...", "|", `"`, "'", `\`, ",", "no", "null", "~", "0", "1", ".", "e", "_",
			"h", "%", "<<", "=", "\u0085", "\u00a0", "\u2028", "\ufeff", "\x7f", "🙂",
		}),
		rapid.StringN(1, 2, -1).Filter(func(s string) bool { return !strings.Contains(s, "\x00") }),
	)
	return rapid.Map(rapid.SliceOfN(piece, 0, 6), func(pieces []string) string { return strings.Join(pieces, "") })
}

func anyCluster(t *rapid.T, base *Cluster) *Cluster {
	name := rapid.OneOf(rapid.StringMatching(`[a-z0-9]{1,5}`), rapid.SampledFrom([]string{"no", "null", "012345", "1e3", "0x1f"}))
	c := base.Clone()
	c.Name = name.Draw(t, "name")
	c.DaemonSetTolerations = rapid.SliceOfN(name, 0, 3).Draw(t, "tolerations")
	c.Etcd.ExtraEnv = rapid.MapOfN(rapid.StringMatching(`[yn_][a-z]?`), anyText(), 0, 4).Draw(t, "env")
	c.Etcd.ExtraFiles = []File{{Name: name.Draw(t, "file"), Content: anyText().Draw(t, "content")}}
	c.NodePools[0].Labels = rapid.MapOfN(name, name, 0, 3).Draw(t, "labels")
	c.Certificates.Lifetime = Duration(rapid.Int64Range(int64(time.Minute), int64(1000*time.Hour)).Draw(t, "lifetime"))
	c.Components.CNI = Toggle{rapid.Bool().Draw(t, "enable"), rapid.Bool().Draw(t, "keep")}
	c.APIServer.LocalProxy = rapid.Ptr(rapid.Bool(), true).Draw(t, "localProxy")
	key := anyText().Filter(func(s string) bool { return !strings.Contains(s, "=") }).Draw(t, "key")
	c.Kubelet.Config = encodeJSON(map[string]map[string][]string{"staticPodURLHeader": {key: {anyText().Draw(t, "item")}}})
	sortLists(c)
	c.fillEmpty()
	return c
}

func TestEveryClusterSurvivesItsEncodings(t *testing.T) {
	base := mustLoad(t, fullFile(t))
	rapid.Check(t, func(t *rapid.T) {
		c := anyCluster(t, base)
		wantRoundTrips(t, c)

		// Other tools read the YAML by the older rules of version 1.1.
		data, err := yaml.YAMLToJSON(c.YAML())
		if err != nil {
			t.Fatalf("%v in:\n%s", err, c.YAML())
		}
		wantSame(t, mustLoad(t, string(data)), c)

		other := anyCluster(t, base)
		if changes := Diff(c, other); (len(changes) == 0) != slices.Equal(c.JSON(), other.JSON()) {
			t.Fatalf("Diff gives %v, which disagrees with the JSON", changes)
		}
	})
}

func TestAStoredConfigWithAnUnknownFieldIsRefused(t *testing.T) {
	_, err := FromJSON([]byte(`{"name": "a", "rollout": {"jitter": "1m"}}`))
	if err == nil || !strings.Contains(err.Error(), `"jitter"`) || !strings.Contains(err.Error(), "newer release") {
		t.Errorf("got %v", err)
	}
}
