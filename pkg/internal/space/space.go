// Package space words what is left of a memory or a disk.
package space

import (
	"github.com/dustin/go-humanize"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Describe returns words such as "1.5 GiB of 20 GiB available".
func Describe(s *pb.Space) string {
	return humanize.IBytes(s.GetAvailableBytes()) + " of " + humanize.IBytes(s.GetTotalBytes()) + " available"
}
