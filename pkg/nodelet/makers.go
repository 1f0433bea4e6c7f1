package nodelet

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/disk"
	"github.com/eyewall-k8s/eyewall/pkg/host/leftovers"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// makersPath lists the network components that Eyewall has ever run on the host, one a line. A reset
// cleans up after those and no others, though they may have been switched off long before.
const makersPath = stateDir + "/networks"

// makers returns those on record, and those of a bundle. added is true if the bundle has one more.
func (h Host) makers(spec *pb.Spec) (all []string, added bool, err error) {
	text, err := os.ReadFile(h.path(makersPath))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, false, err
	}
	all = strings.Fields(string(text))
	current := []string{spec.GetRequirements().GetNetworkProvider()}
	if spec.GetRequirements().GetProxyMode() != "" {
		current = append(current, leftovers.KubeProxy)
	}
	for _, maker := range current {
		if maker != "" && !slices.Contains(all, maker) {
			all, added = append(all, maker), true
		}
	}
	return all, added, nil
}

func (h Host) recordMakers(spec *pb.Spec) error {
	all, added, err := h.makers(spec)
	if !added {
		return err
	}
	return disk.WritePrivate(h.path(makersPath), []byte(strings.Join(all, "\n")+"\n"))
}
