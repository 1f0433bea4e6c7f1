package nodelet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/host/logs"
	"github.com/eyewall-k8s/eyewall/pkg/nodelet/internal/service"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// ReadLog picks from the components that the host has, so no name in a request becomes a path.
func (a *agent) ReadLog(request *pb.LogRequest) (lines []string, err error) {
	name := request.GetComponent()
	recent := map[string]*logs.Recent{"nodelet": a.ownLog, bundle.Kubelet: a.recentOfKubelet()}
	type pod struct{ namespace, pattern string }
	pods := map[string]pod{"kube-proxy": {"kube-system", "kube-proxy-*"}, "coredns": {"kube-system", "coredns-*"}}
	for _, p := range a.desired.Get().spec.GetStaticPods() {
		pods[p.GetName()] = pod{cmp.Or(p.GetNamespace(), "default"), p.GetPodName() + "-" + a.self.Name}
	}
	services := map[string]service.Service{
		bundle.Runtime: service.Runtime(), "containerd": service.Runtime(), "crio": service.Runtime(),
		bundle.ControlPlaneD: service.ControlPlane(),
	}
	if kept := recent[name]; kept != nil {
		lines = kept.Lines()
	} else if p, ok := pods[name]; ok {
		lines, err = logs.Pod(a.Root, p.namespace, p.pattern, request.GetPrevious())
	} else if s, ok := services[name]; ok {
		lines, err = s.Log(a.Root, request.GetLines())
	} else {
		known := slices.AppendSeq(append(slices.Collect(maps.Keys(recent)), bundle.Runtime), maps.Keys(pods))
		if _, controller := pods[bundle.APIServer]; controller {
			known = append(known, bundle.ControlPlaneD)
		}
		slices.Sort(known)
		err = fmt.Errorf("there is no component %.80q; choose from %s", name, strings.Join(known, ", "))
	}
	return lines[max(0, len(lines)-int(request.GetLines())):], err
}

// recentOfKubelet prefers the host's log, which also has what the kubelet printed before this nodelet started.
func (a *agent) recentOfKubelet() *logs.Recent {
	if a.machine != nil {
		if tail := a.machine.kubelet.Tail(logs.Window); len(tail) > 0 {
			recent := &logs.Recent{}
			_, _ = recent.Write(tail)
			return recent
		}
	}
	return a.kubeletLog
}
