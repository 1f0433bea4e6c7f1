package describe

import pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"

// AddonState returns what the applier says of an addon, in a word.
func AddonState(addon *pb.AddonStatus) string {
	switch {
	case addon.GetState() == pb.AddonState_ADDON_STATE_FAILED:
		return "failed"
	case addon.GetState() != pb.AddonState_ADDON_STATE_APPLIED:
		return "pending"
	case addon.GetAvailable():
		return "available"
	}
	return "applied"
}
