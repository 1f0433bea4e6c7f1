package health

import (
	"slices"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Addons returns what the applier says of each addon, and its repairs of their objects, newest first.
func (s *Survey) Addons() (addons []*pb.AddonStatus, repairs []*pb.Repair) {
	seen, _ := s.kubernetes()
	for _, repair := range slices.Backward(s.applier().Report.GetRepairs()) {
		if repair.GetAddon() != "" {
			repairs = append(repairs, repair)
		}
	}
	return seen.GetAddons(), repairs
}
