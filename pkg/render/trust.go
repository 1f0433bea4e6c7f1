package render

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/eyewall-k8s/eyewall/pkg/config"
)

// trustLinkTargets mounts the folders into which /etc/ssl/certs has links.
const trustLinkTargets difference = 3

// trustHost gives a pod that calls servers outside the cluster the CAs that its host trusts.
func (p *component) trustHost() {
	p.mounts = append(p.mounts, systemTrust()...)
	if lacks(p.cluster, trustLinkTargets) {
		return
	}
	for _, target := range []mount{
		// Flatcar's and Debian's links lead to /usr/share/ca-certificates. Others lack that folder, and where /usr
		// is read-only it cannot be made, so the pod would not start. Every host has its parent.
		hostMount("usr-share", "/usr/share", corev1.HostPathDirectory),
		// Arch's lead here.
		hostMount("ca-certificates", "/etc/ca-certificates", corev1.HostPathDirectoryOrCreate),
	} {
		// The runtime could not make a mount point for a user's volume inside a read-only one.
		if !slices.ContainsFunc(p.extras.ExtraVolumes, func(v config.Volume) bool {
			return strings.HasPrefix(path.Clean(v.MountPath)+"/", target.MountPath+"/")
		}) {
			p.mounts = append(p.mounts, target.readOnly())
		}
	}
}
