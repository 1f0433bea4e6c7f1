package describe

import (
	"fmt"
	"io"
	"strings"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// shownPods cuts each list of pods at risk. -o json has more of them.
const shownPods = 25

// Evictions prints the sections of a plan that say what its drains cost, or nothing if it has none.
func Evictions(w io.Writer, e *pb.Evictions) {
	switch {
	case e == nil:
		return
	case e.GetSkipped() != "":
		Section(w, "Draining", []string{"deletes pods that have no controller, and emptyDir data; they are not listed: " + e.GetSkipped()})
		return
	}
	var unmanaged, withData []string
	for _, pod := range e.GetPods() {
		name := fmt.Sprintf("%s/%s on %s", pod.GetNamespace(), pod.GetName(), pod.GetNode())
		if pod.GetUnmanaged() {
			unmanaged = append(unmanaged, name)
		}
		if len(pod.GetEmptyDirs()) > 0 {
			withData = append(withData, name+": "+strings.Join(pod.GetEmptyDirs(), ", "))
		}
	}
	summary := fmt.Sprintf("evicts %d pods", e.GetTotal())
	if e.GetTotal() == 1 {
		summary = "evicts 1 pod"
	}
	if e.GetTotal() > 0 && len(e.GetPods()) == 0 {
		summary += "; each has a controller, and none has emptyDir data"
	}
	Section(w, "Draining", []string{summary})
	Section(w, "Pods that no controller will recreate", somePods(unmanaged, e.GetUnmanaged()))
	Section(w, "Pods whose emptyDir data is deleted", somePods(withData, e.GetWithEmptyDir()))
}

// somePods counts from the total, since the plan itself may hold only part.
func somePods(pods []string, total uint32) []string {
	pods = pods[:min(len(pods), shownPods)]
	if more := int(total) - len(pods); more > 0 {
		pods = append(pods, fmt.Sprintf("and %d more", more))
	}
	return pods
}
