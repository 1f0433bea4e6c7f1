package registry

import (
	"encoding/json"
	"flag"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"pgregory.net/rapid"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

func anySet(t *rapid.T) (set Set) {
	hosts := []string{"docker.io", "r.example", "r.example:5000", "r.example.org", "[fd00::1]:5000"}
	place := rapid.Custom(func(t *rapid.T) string {
		return rapid.SampledFrom(hosts).Draw(t, "host") + rapid.SampledFrom([]string{"", "/a", "/a/b"}).Draw(t, "path")
	})
	for _, name := range rapid.SliceOfDistinct(rapid.SampledFrom(hosts), rapid.ID).Draw(t, "names") {
		r := &pb.Registry{Name: name, Mirrors: rapid.SliceOfNDistinct(place, 0, 3, rapid.ID).Draw(t, "mirrors")}
		if rapid.Bool().Draw(t, "has a login") {
			r.Username, r.Password = "u", name+rapid.String().Draw(t, "password")
		}
		if rapid.Bool().Draw(t, "has a CA") {
			r.Ca = []byte("the CA of " + name)
		}
		set = append(set, r)
	}
	return set
}

func contentOf(files []*pb.File, name string) []byte {
	if i := slices.IndexFunc(files, func(f *pb.File) bool { return f.GetPath() == name }); i >= 0 {
		return files[i].GetContent()
	}
	return nil
}

func TestEachSourceGetsItsOwnPasswordAndCAAndNoOther(t *testing.T) {
	type Endpoint struct {
		CA     string
		Header struct{ Authorization string }
	}
	rapid.Check(t, func(t *rapid.T) {
		set := anySet(t)
		files := slices.Concat(set.Containerd(), set.Kubelet(nil))
		var kubelet struct {
			Auths map[string]struct{ Auth string }
		}
		_ = json.Unmarshal(contentOf(files, KubeletFile), &kubelet)
		for _, r := range set {
			var file struct {
				Endpoint
				Host map[string]Endpoint
			}
			dir := path.Join(ContainerdDir, folder(r.GetName()))
			if err := toml.Unmarshal(contentOf(files, dir+"/hosts.toml"), &file); err != nil || len(file.Host) != len(r.GetMirrors()) {
				t.Fatalf("%s has %+v: %v", dir, file, err)
			}
			for i, source := range set.Sources(r.GetName()) {
				endpoint, want := file.Endpoint, ""
				if i < len(r.GetMirrors()) {
					endpoint = file.Host[URL(source.Registry)+"/v2"+source.Path]
				}
				if source.GetPassword() != "" {
					want = basic(source.Registry)
				}
				// containerd offers what the kubelet has for the image's registry to every source.
				if got := strings.TrimPrefix(endpoint.Header.Authorization, "Basic ") + kubelet.Auths[r.GetName()].Auth; got != want {
					t.Fatalf("for %s, %s gets %q, want %q", r.GetName(), source.GetName(), got, want)
				}
				if got := contentOf(files, path.Join(dir, endpoint.CA)); string(got) != string(source.GetCa()) {
					t.Fatalf("for %s, %s is trusted by %q", r.GetName(), source.GetName(), got)
				}
			}
			for _, f := range set.Standalone() {
				if r.GetPassword() != "" && strings.Contains(string(f.GetContent()), basic(r)) && f.GetMode() != 0o600 {
					t.Fatalf("%s has a password and mode %o", f.GetPath(), f.GetMode())
				}
			}
		}
	})
}

func TestTheFilesOfCRIO(t *testing.T) {
	files := Set{
		{Name: "docker.io", Mirrors: []string{"r.example:5000/hub", "cache.example"}},
		{Name: "cache.example", PlainHttp: true},
		{Name: "r.example:5000", Ca: []byte("ca"), Username: "u", Password: "p"},
	}.CRIO()
	for name, want := range map[string]string{
		"/etc/containers/certs.d/r.example:5000/eyewall.crt": "ca",
		"/etc/crio/eyewall-auth.json":                        `{"auths":{"r.example:5000":{"auth":"dTpw"}}}` + "\n",
		"/etc/containers/registries.conf.d/90-eyewall.conf": heading + `
[[registry]]
location = "docker.io"
insecure = false
[[registry.mirror]]
location = "r.example:5000/hub"
insecure = false
[[registry.mirror]]
location = "cache.example"
insecure = true

[[registry]]
location = "cache.example"
insecure = true
`,
	} {
		if got := string(contentOf(files, name)); got != want {
			t.Errorf("%s has:\n%s\nwant:\n%s", name, got, want)
		}
	}
}

func FuzzOurPasswordSurvivesAnyFileOfTheOperators(f *testing.F) {
	for _, seed := range []string{`{"auths": {"https://r.example/": {"auth": "b2xk"}, "a.example": {}}}`, `{"auths": null}`, `[`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, theirs []byte) {
		var file struct{ Auths map[string]json.RawMessage }
		content := Set{{Name: "r.example", Username: "u", Password: "p"}}.Kubelet(theirs)[0].GetContent()
		err := json.Unmarshal(content, &file)
		if err != nil || string(file.Auths["r.example"]) != `{"auth":"dTpw"}` || file.Auths["https://r.example/"] != nil {
			t.Errorf("got %s: %v", content, err)
		}
	})
}
