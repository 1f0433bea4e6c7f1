package leader

import (
	"slices"

	"github.com/eyewall-k8s/eyewall/pkg/state"
	"github.com/eyewall-k8s/eyewall/pkg/store"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Controllers says how each controlplane-d is.
func (t *Term) Controllers(s state.State) []*pb.Controller {
	members := t.Store.Members()
	var controllers []*pb.Controller
	for _, node := range s.Controllers() {
		controllers = append(controllers, &pb.Controller{
			Name: node.GetName(), Address: state.ServerAddress(node), Applier: node.GetName() == s.GetApplier(),
			Voter:     slices.ContainsFunc(members, func(m store.Member) bool { return m.ID == node.GetId() && m.Voter }),
			Reachable: node.GetName() == t.Name,
		})
	}
	return controllers
}
