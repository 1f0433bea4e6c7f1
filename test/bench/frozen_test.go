//go:build lab

package bench

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/test/loopback"
)

// BenchmarkFrozenLeader measures what it costs a follower to hold every node's waiting call, and how soon that brings them to it.
func BenchmarkFrozenLeader(b *testing.B) {
	for _, count := range []int{500, 5000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			all, f := figures{}, startFleet(b, 3)
			f.grow(b, count)
			for range *rounds {
				f.Converge(b, count+3)
				// By then each node has called every controller.
				time.Sleep(time.Minute)
				leader := f.leader(b)
				follower := f.controllers[slices.IndexFunc(f.controllers, func(h *loopback.Host) bool { return h != leader })].ControlPlane.PID()
				resident, _ := usage(b, follower)
				all.add("follower-MiB", resident)
				all.add("follower-idle-cpu-%", idleShare(b, follower, idleTime))
				resident, _ = usage(b, leader.ControlPlane.PID())
				all.add("leader-MiB", resident)

				call[bool](b, f.crowd, "ExpectNewLeader", true)
				start := time.Now()
				leader.ControlPlane.Signal(b, syscall.SIGSTOP)
				all.add("back-s", call[Arrivals](b, f.crowd, "Await", Awaited{newLeader, count}).since(start, 100).Seconds())
				leader.ControlPlane.Signal(b, syscall.SIGCONT)
			}
			all.report(b, "")
		})
	}
}
