// Package grace is what the renderer and nodelet must agree on for a host's shutdown: how long pods
// get to stop, and where etcd asks whether its apiserver has.
package grace

import (
	"encoding/json"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The default periods. Together they fit in the 30 seconds of notice that clouds give, and in the
// 30 to which Debian's unattended-upgrades holds logind.
const (
	DefaultOrdinary = 15 * time.Second
	// DefaultCritical covers an apiserver's three seconds of notice and two for its watches, and then etcd.
	DefaultCritical = 10 * time.Second
)

// The names of the periods in a KubeletConfiguration.
const (
	TotalField      = "shutdownGracePeriod"
	CriticalField   = "shutdownGracePeriodCriticalPods"
	ByPriorityField = "shutdownGracePeriodByPodPriority"
)

// etcd's preStop hook asks nodelet here, on loopback, and is answered once the host's apiserver has stopped.
const (
	HookPort = 7446
	HookPath = "/apiserver-stopped"
)

// criticalPriority is the value of system-cluster-critical.
const criticalPriority = 2_000_000_000

// Periods are the times that a kubelet gives first to ordinary pods, and then to critical ones. Zero is unset.
type Periods struct{ Ordinary, Critical time.Duration }

// Total is how long the kubelet may delay a shutdown.
func (p Periods) Total() time.Duration { return p.Ordinary + p.Critical }

type settings struct {
	Total      metav1.Duration `json:"shutdownGracePeriod"`
	Critical   metav1.Duration `json:"shutdownGracePeriodCriticalPods"`
	ByPriority []struct {
		Priority int32 `json:"priority"`
		Seconds  int32 `json:"shutdownGracePeriodSeconds"`
	} `json:"shutdownGracePeriodByPodPriority"`
}

// Of reads a KubeletConfiguration in JSON. One that the kubelet would refuse has no periods.
func Of(config []byte) Periods {
	var s settings
	if json.Unmarshal(config, &s) != nil || s.Critical.Duration < 0 || s.Critical.Duration > s.Total.Duration {
		return Periods{}
	}
	p := Periods{Ordinary: s.Total.Duration - s.Critical.Duration, Critical: s.Critical.Duration}
	for _, group := range s.ByPriority {
		if period := time.Duration(max(0, group.Seconds)) * time.Second; group.Priority < criticalPriority {
			p.Ordinary += period
		} else {
			p.Critical += period
		}
	}
	return p
}

// IsDefault reports whether a KubeletConfiguration in JSON has the periods that the renderer gives it.
func IsDefault(config []byte) bool {
	var s settings
	return json.Unmarshal(config, &s) == nil && s.Total.Duration == DefaultOrdinary+DefaultCritical && s.Critical.Duration == DefaultCritical
}
