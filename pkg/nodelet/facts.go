package nodelet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/internal/patience"
	"github.com/eyewall-k8s/eyewall/pkg/nodelet/internal/facts"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// runtimeTimeout is long for an answer from memory, and grows for a runtime that is slow.
const runtimeTimeout = 10 * time.Second

// describeHost adds the host's facts to a report, and the runtime as a component if that does not answer. A kubelet
// stays healthy without its runtime, so on a host with no static pod nothing else would show it.
func (a *agent) describeHost(ctx context.Context, report *pb.Report) {
	last := a.report.Get().GetHost()
	report.Host = facts.Gather(a.Root, last)
	if a.machine == nil || a.machine.runtime.Get() == nil {
		return
	}
	report.Host.Kubelet, report.Host.Runtime = a.machine.started.Get().GetKubelet().GetVersion(), last.GetRuntime()
	runtime := a.machine.runtime.Get()
	err := a.machine.runtimeLimit.Do(ctx, runtimeTimeout, func(ctx context.Context) error {
		version, err := runtime.Version(ctx)
		if err == nil {
			report.Host.Runtime = validText(version)
		}
		return err
	})
	if _, slow := errors.AsType[*patience.TimeoutError](err); slow {
		err = fmt.Errorf("the runtime at %s %w; if the host is idle, the runtime hangs, so see its log", runtime.Endpoint(), err)
	}
	// A static pod of that name shows the same error.
	taken := slices.ContainsFunc(report.GetComponents(), func(c *pb.ComponentStatus) bool { return c.GetName() == bundle.Runtime })
	if err != nil && !taken {
		report.Components = append(report.Components, &pb.ComponentStatus{Name: bundle.Runtime, Message: message(err)})
	}
}
