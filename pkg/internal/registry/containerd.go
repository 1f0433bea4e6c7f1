package registry

import (
	"fmt"
	"path"
	"slices"
	"strings"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// ContainerdDir is what containerd's config_path must name. It reads the files there at each pull.
const ContainerdDir = "/etc/containerd/certs.d"

// A pull of ProbeImage fails with ProbeMark in its error if containerd reads ContainerdDir, and without it
// if not. Nothing can listen on its port.
const (
	ProbeImage = probeHost + "/probe:1"
	ProbeMark  = "eyewall-probe-has-no-ca"
	probeHost  = "127.0.0.1:0"
)

// hostTable is in every file, since containerd 1.6 ignores one that lacks it.
const hostTable = "\n[host]\n"

// Containerd returns the files for containerd 1.6 and later. Each CA comes before the file that names it.
//
// These files can hold a password only as a header, which is sent unasked and so goes before a pod's own
// pull secret. It is therefore written only where the kubelet cannot bring the password.
func (s Set) Containerd() []*pb.File { return s.containerd(false) }

// ContainerdProbe returns the file that ProbeImage needs.
func ContainerdProbe() *pb.File {
	return private(path.Join(ContainerdDir, folder(probeHost), "hosts.toml"),
		fmt.Appendf(nil, "# Eyewall pulls from this name to learn whether containerd reads this folder.\nca = %q\n%s", ProbeMark, hostTable))
}

// UsesHeader reports whether containerd gets the password of a host from its files for some pulls.
func (s Set) UsesHeader(host string) bool {
	return s.Get(host).GetPassword() != "" && (len(s.Get(host).GetMirrors()) > 0 || s.IsMirror(host))
}

// IsMirror reports whether a host mirrors any registry.
func (s Set) IsMirror(host string) bool {
	return slices.ContainsFunc(s, func(r *pb.Registry) bool {
		return slices.ContainsFunc(r.GetMirrors(), func(mirror string) bool { return strings.HasPrefix(mirror+"/", host+"/") })
	})
}

// containerd quotes as Go does, which TOML reads alike for names, paths and base64.
func (s Set) containerd(everyHeader bool) []*pb.File {
	var files []*pb.File
	for _, r := range s {
		dir, text := path.Join(ContainerdDir, folder(r.GetName())), []byte(heading)
		describe := func(source *pb.Registry, headerTable string, withPassword bool) {
			if len(source.GetCa()) > 0 {
				name := "eyewall-" + folder(source.GetName()) + ".pem"
				text = fmt.Appendf(text, "ca = %q\n", name)
				if ca := path.Join(dir, name); !slices.ContainsFunc(files, func(f *pb.File) bool { return f.GetPath() == ca }) {
					files = append(files, private(ca, source.GetCa()))
				}
			}
			if withPassword && source.GetPassword() != "" {
				text = fmt.Appendf(text, "[%s]\nAuthorization = %q\n", headerTable, "Basic "+basic(source))
			}
		}
		sources := s.Sources(r.GetName())
		mirrors := sources[:len(sources)-1]
		text = fmt.Appendf(text, "server = %q\n", URL(r))
		describe(r, "header", everyHeader || len(mirrors) > 0)
		text = append(text, hostTable...)
		for _, mirror := range mirrors {
			table := fmt.Sprintf("host.%q", URL(mirror.Registry)+"/v2"+mirror.Path)
			text = fmt.Appendf(text, "\n[%s]\ncapabilities = [\"pull\", \"resolve\"]\noverride_path = true\n", table)
			describe(mirror.Registry, table+".header", true)
		}
		files = append(files, private(path.Join(dir, "hosts.toml"), text))
	}
	return files
}

// folder returns the name that containerd looks for first.
func folder(host string) string {
	if i := strings.LastIndex(host, ":"); i > 0 {
		return host[:i] + "_" + host[i+1:] + "_"
	}
	return host
}
