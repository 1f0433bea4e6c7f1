//go:build lab

package vm

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/expect"
)

const (
	cpuMark = "cpu-seconds"
	// largestShare is the most CPU time that our programs may take on the controller, as a part of the control plane's.
	largestShare = 0.25
)

// cpuSeconds adds up the living processes by name, from the lines of /proc/PID/stat.
func cpuSeconds(t *testing.T, stats string) map[string]float64 {
	const ticksPerSecond, userField, systemField = 100, 11, 12
	seconds := map[string]float64{}
	for line := range strings.Lines(stats) {
		end := strings.LastIndex(line, ")")
		name, fields := line[strings.Index(line, "(")+1:end], strings.Fields(line[end+1:])
		for _, field := range []int{userField, systemField} {
			ticks, err := strconv.ParseFloat(fields[field], 64)
			cluster.Check(t, err)
			seconds[name] += ticks / ticksPerSecond
		}
	}
	return seconds
}

func costsLittle(t *testing.T, s *site) {
	// A daemon that had restarted would have taken its time with it.
	restarts := on(t, s.c1, "systemctl show --value -p NRestarts eyewall-controlplane eyewall-nodelet")
	if !slices.Equal(strings.Fields(restarts), []string{"0", "0"}) {
		t.Errorf("our daemons have restarted: %q", restarts)
	}
	// A process may end between the listing and the reading.
	seconds := cpuSeconds(t, on(t, s.c1, "cat /proc/[0-9]*/stat || true"))
	var user, system float64
	_, timing, _ := strings.Cut(expect.File(t, s.path(waitLog)), cpuMark)
	_, err := fmt.Sscan(timing, &user, &system)
	cluster.Check(t, err)
	seconds["ctl wait"] = user + system

	var table strings.Builder
	for _, name := range slices.Sorted(maps.Keys(seconds)) {
		if seconds[name] >= 1 {
			fmt.Fprintf(&table, "%-16s %6.1f\n", name, seconds[name])
		}
	}
	t.Logf("seconds of CPU on c1:\n%s", &table)
	sum := func(names ...string) (total float64) {
		for _, name := range names {
			if seconds[name] == 0 {
				t.Errorf("no CPU time was found for %s", name)
			}
			total += seconds[name]
		}
		return total
	}
	// The kernel keeps 15 characters of a name.
	ours := sum("controlplane-d", "nodelet", "kubelet-log", "ctl wait")
	theirs := sum("etcd", "kube-apiserver", "kube-controller", "kube-scheduler")
	t.Logf("ours took %.0f s, which is %.0f%% of the control plane's %.0f s", ours, 100*ours/theirs, theirs)
	if ours > largestShare*theirs {
		t.Errorf("that is more than %.0f%%", 100*largestShare)
	}
}
