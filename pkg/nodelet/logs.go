package nodelet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/host/logs"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// ReadLog picks from the components that the host has, so no name in a request becomes a path.
func (a *agent) ReadLog(request *pb.LogRequest) ([]string, error) {
	pod := func(namespace, pattern string) func() ([]string, error) {
		return func() ([]string, error) { return logs.Pod(a.Root, namespace, pattern, request.GetPrevious()) }
	}
	sources := map[string]func() ([]string, error){
		"nodelet":      func() ([]string, error) { return a.ownLog.Lines(), nil },
		bundle.Kubelet: func() ([]string, error) { return a.kubeletLog.Lines(), nil },
		"kube-proxy":   pod("kube-system", "kube-proxy-*"),
		"coredns":      pod("kube-system", "coredns-*"),
	}
	for _, p := range a.holding.Get().spec.GetStaticPods() {
		sources[p.GetName()] = pod(cmp.Or(p.GetNamespace(), "default"), p.GetPodName()+"-"+a.self.Name)
	}
	read := sources[request.GetComponent()]
	if read == nil {
		return nil, fmt.Errorf("there is no component %.80q; choose from %s", request.GetComponent(), strings.Join(slices.Sorted(maps.Keys(sources)), ", "))
	}
	lines, err := read()
	return lines[max(0, len(lines)-int(request.GetLines())):], err
}
