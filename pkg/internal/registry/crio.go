package registry

import (
	"fmt"
	"path"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// CRIOAuthFile is what CRI-O's global_auth_file must name. It looks up each mirror's own password there.
	CRIOAuthFile = "/etc/crio/eyewall-auth.json"
	// CRIORegistriesDir is watched under auto_reload_registries.
	CRIORegistriesDir = "/etc/containers/registries.conf.d"
	crioCertsDir      = "/etc/containers/certs.d"
)

// CRIO returns the files for CRI-O. The list of mirrors comes last, after what they need.
func (s Set) CRIO() []*pb.File {
	if len(s) == 0 {
		return nil
	}
	var files []*pb.File
	text := []byte(heading)
	for _, r := range s {
		if len(r.GetCa()) > 0 {
			// Podman's users read these too, and a file that they could not would fail their pulls.
			files = append(files, &pb.File{Path: path.Join(crioCertsDir, r.GetName(), "eyewall.crt"), Content: r.GetCa(), Mode: 0o644})
		}
		// A table replaces the host's own for that name, so there is none without need.
		if len(r.GetMirrors()) == 0 && !r.GetPlainHttp() {
			continue
		}
		text = fmt.Appendf(text, "\n[[registry]]\nlocation = %q\ninsecure = %t\n", r.GetName(), r.GetPlainHttp())
		for _, mirror := range s.Sources(r.GetName())[:len(r.GetMirrors())] {
			text = fmt.Appendf(text, "[[registry.mirror]]\nlocation = %q\ninsecure = %t\n", mirror.GetName()+mirror.Path, mirror.GetPlainHttp())
		}
	}
	return append(files, private(CRIOAuthFile, s.logins(nil)),
		&pb.File{Path: CRIORegistriesDir + "/90-eyewall.conf", Content: text, Mode: 0o644})
}
