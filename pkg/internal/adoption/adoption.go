// Package adoption holds the words that all three programs use for taking over a cluster that another tool made.
package adoption

import (
	"crypto/sha256"
	"encoding/hex"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// The tools.
const (
	Kubeadm = "kubeadm"
	Typhoon = "typhoon"
)

// The stages, in their order.
const (
	Watching     = pb.AdoptionStage_ADOPTION_STAGE_WATCHING
	Kubelets     = pb.AdoptionStage_ADOPTION_STAGE_KUBELETS
	ControlPlane = pb.AdoptionStage_ADOPTION_STAGE_CONTROL_PLANE
	Addons       = pb.AdoptionStage_ADOPTION_STAGE_ADDONS
	Done         = pb.AdoptionStage_ADOPTION_STAGE_DONE
)

// Before reports whether an adoption at one stage has yet to reach another. A cluster that Eyewall made is before none.
func Before(stage, other pb.AdoptionStage) bool {
	return stage != pb.AdoptionStage_ADOPTION_STAGE_UNSPECIFIED && stage < other
}

// Digest is how controllers' copies of a file are compared.
func Digest(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}
