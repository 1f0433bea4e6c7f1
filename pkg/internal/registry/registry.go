// Package registry turns a bundle's registries into the files that runtimes and the kubelet read.
// In all of them, a password can reach only the registry that it belongs to.
package registry

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/distribution/reference"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// KubeletFile is the first place in which the kubelet looks for passwords.
const KubeletFile = bundle.KubeletDir + "/config.json"

const heading = "# Written by Eyewall from `registries` in the cluster file. Changes here are undone.\n"

// Set is the registries of a cluster.
type Set []*pb.Registry

// Get returns the registry of a host, which has no settings if the set lacks it.
func (s Set) Get(host string) *pb.Registry {
	if i := slices.IndexFunc(s, func(r *pb.Registry) bool { return r.GetName() == host }); i >= 0 {
		return s[i]
	}
	return &pb.Registry{Name: host}
}

// Source is a place to pull from.
type Source struct {
	*pb.Registry
	// Path comes before the name of each repository. It is empty, or starts with a slash.
	Path string
}

// Sources lists where the images of a host come from, in order: its mirrors, and then itself.
func (s Set) Sources(host string) []Source {
	own := s.Get(host)
	var sources []Source
	for _, mirror := range own.GetMirrors() {
		name, _, _ := strings.Cut(mirror, "/")
		sources = append(sources, Source{s.Get(name), mirror[len(name):]})
	}
	return append(sources, Source{Registry: own})
}

// HostOf returns the registry in the name of an image, or nothing if that is no name.
func HostOf(image string) string {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return ""
	}
	return reference.Domain(named)
}

// URL returns where a registry serves, with no path.
func URL(r *pb.Registry) string {
	switch {
	case r.GetName() == "docker.io":
		return "https://registry-1.docker.io"
	case r.GetPlainHttp():
		return "http://" + r.GetName()
	}
	return "https://" + r.GetName()
}

// ForKubelet returns those whose passwords the kubelet gets. It gets none for a registry with mirrors,
// since containerd offers the kubelet's password to every mirror that asks for one.
func (s Set) ForKubelet() Set {
	return slices.DeleteFunc(slices.Clone(s), func(r *pb.Registry) bool { return r.GetPassword() == "" || len(r.GetMirrors()) > 0 })
}

// Kubelet returns the kubelet's file, unless it needs none. theirs is the file that it would otherwise
// read, if any, whose entries for other registries are carried over.
func (s Set) Kubelet(theirs []byte) []*pb.File {
	if len(s.ForKubelet()) == 0 {
		return nil
	}
	return []*pb.File{private(KubeletFile, s.ForKubelet().logins(theirs))}
}

// Standalone returns the files of a host that has no nodelet, and whose runtime is not known.
func (s Set) Standalone() []*pb.File {
	return slices.Concat(s.containerd(true), s.CRIO(), s.Kubelet(nil))
}

// logins returns the passwords in Docker's config.json, laid over those of another such file.
func (s Set) logins(base []byte) []byte {
	var file struct {
		Auths map[string]json.RawMessage `json:"auths"`
	}
	if json.Unmarshal(base, &file) != nil || file.Auths == nil {
		file.Auths = map[string]json.RawMessage{}
	}
	for _, r := range s {
		if r.GetPassword() == "" {
			continue
		}
		maps.DeleteFunc(file.Auths, func(key string, _ json.RawMessage) bool {
			return strings.TrimSuffix(strings.TrimPrefix(key, "https://"), "/") == r.GetName()
		})
		file.Auths[r.GetName()] = json.RawMessage(`{"auth":"` + basic(r) + `"}`)
	}
	data, _ := json.Marshal(file) // Each value was JSON already, or holds only base64.
	return append(data, '\n')
}

func basic(r *pb.Registry) string {
	return base64.StdEncoding.EncodeToString([]byte(r.GetUsername() + ":" + r.GetPassword()))
}

func private(path string, content []byte) *pb.File {
	return &pb.File{Path: path, Content: content, Mode: 0o600}
}
