package nodelet

import (
	"os"
	"sync"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/internal/pinning"
	"github.com/eyewall-k8s/eyewall/pkg/nodelet/internal/checkpoints"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// mends holds the repairs of the kubelet's state that the reconcile loop has yet to report. It is safe for concurrent use.
type mends struct {
	mu   sync.Mutex
	made []*pb.Repair
}

func (m *mends) add(object, detail string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.made = append(m.made[max(0, len(m.made)-keptRepairs+1):], &pb.Repair{Object: object, Detail: detail})
}

func (m *mends) take() (made []*pb.Repair) {
	m.mu.Lock()
	defer m.mu.Unlock()
	made, m.made = m.made, nil
	return made
}

// mendCheckpoints runs before each start of the kubelet. It goes by the file that this kubelet will read, so it is
// right however the settings came: by a rollout, by a revert, or while the host was off.
func (m *machine) mendCheckpoints(args, lastExit []string) {
	config, err := os.ReadFile(m.host.path(bundle.KubeletConfig))
	if err != nil {
		// The kubelet says so itself.
		return
	}
	cleared, err := checkpoints.Clear(m.host.path(bundle.KubeletDir), pinning.Of(config, args), lastExit)
	for _, c := range cleared {
		if c.Planned {
			m.log.Info("cleared a checkpoint of the kubelet", "path", c.Path, "cause", c.Why)
		} else {
			m.mends.add(c.Path, c.Why+"; set aside for the kubelet to make anew")
		}
	}
	if err != nil {
		// A full disk is no reason to keep back a kubelet, which may be what frees it.
		m.log.Error("the kubelet may refuse its checkpoints", "cause", err)
	}
}
