package leader

import (
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/internal/task"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

func TestTheLeaderHasEveryTaskThatFormat1CanName(t *testing.T) {
	for gate := range storage.Gate_name {
		if name := task.InFormat1(storage.Gate(gate)); name != "" && taskFuncs[name] == nil {
			t.Errorf("nothing runs %s", name)
		}
	}
}
