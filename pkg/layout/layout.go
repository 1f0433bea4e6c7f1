// Package layout names the files that Eyewall's programs hand to each other on a host.
package layout

// ControlPlaneDir is controlplane-d's default data directory.
const ControlPlaneDir = "/var/lib/eyewall/controlplane"

// NodeletDir holds nodelet's own state.
const NodeletDir = "/var/lib/eyewall/nodelet"

// Files in controlplane-d's data directory.
const (
	// AdminFile holds credentials for ctl.
	AdminFile = "admin.yaml"
	// EnrolmentFile holds credentials for the nodelet of the same host.
	EnrolmentFile = "nodelet.yaml"
	// EtcdSeedDir is an etcd data directory that a restore has made. nodelet moves it into place.
	EtcdSeedDir = "etcd-seed"
)
