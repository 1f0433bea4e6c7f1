package health

import (
	"slices"

	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// phaseProgress counts the workers by leaving out the controllers, so that it looks up none of thousands.
func (s *Survey) phaseProgress(op *storage.Operation) *pb.PhaseProgress {
	rolling := state.CurrentPhase(op).GetOrder() == storage.Order_ORDER_ROLLING && op.GetMaintenance() == nil
	if !rolling || state.Queued(op) || op.GetState() == pb.OperationState_OPERATION_STATE_REVERTING {
		return nil
	}
	progress := &pb.PhaseProgress{}
	for _, controller := range s.State.Controllers() {
		if name := controller.GetName(); slices.Contains(op.GetWave(), name) {
			progress.ControllersChanging = append(progress.ControllersChanging, name)
		} else if _, moved := slices.BinarySearch(op.GetMoved(), name); moved {
			progress.ControllersDone = append(progress.ControllersDone, name)
		}
	}
	progress.WorkersChanging = uint32(len(op.GetWave()) - len(progress.GetControllersChanging()))
	progress.WorkersDone = uint32(max(0, len(op.GetMoved())-len(op.GetWave())-len(progress.GetControllersDone())))
	return progress
}
