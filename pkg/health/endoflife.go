package health

import (
	"fmt"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// lastSupported holds the day on which upstream ends its support of each Kubernetes minor, from https://kubernetes.io/releases/.
var lastSupported = map[int]string{
	33: "2026-06-28",
	34: "2026-10-27",
	35: "2027-02-28",
	36: "2027-06-28",
	37: "2027-10-28",
}

// endOfLife warns of a minor that gets no more fixes. One that is newer than this release has no date, and so no warning.
func endOfLife(c *config.Cluster, now time.Time) []*pb.Problem {
	last, known := lastSupported[c.Minor()]
	if !known || now.UTC().Format(time.DateOnly) <= last {
		return nil
	}
	return []*pb.Problem{{Component: "kubernetes", Advice: true, Message: fmt.Sprintf(
		"1.%d reached its end of life on %s and gets no more security fixes; raise kubernetesVersion to a release of 1.%d",
		c.Minor(), last, c.Minor()+1)}}
}
