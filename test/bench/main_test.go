//go:build lab

package bench

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/eyewall-k8s/eyewall/test/loopback"
)

var (
	rounds   = flag.Int("rounds", 3, "how often each side runs; the median is reported")
	soakTime = flag.Duration("soak", 20*time.Minute, "how long BenchmarkSoak runs")
	peerToo  = flag.Bool("peer", true, "run kubeadm or etcd too")
)

func TestMain(m *testing.M) {
	if os.Getenv(crowdVariable) != "" {
		serveCrowd()
		return
	}
	loopback.Main(m)
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// figures holds every value of each measure, by its name and unit.
type figures map[string][]float64

func (f figures) add(name string, value float64) {
	fmt.Printf("    %s %.3f\n", name, value)
	f[name] = append(f[name], value)
}

func (f figures) median(name string) float64 { return percentile(f[name], 50) }

func percentile[T cmp.Ordered](values []T, p int) T {
	return slices.Sorted(slices.Values(values))[(len(values)-1)*p/100]
}

// report gives the medians, and for each measure that the peer has too, their ratio.
func (f figures) report(b *testing.B, peer string) {
	b.ReportMetric(0, "ns/op")
	for name := range f {
		b.ReportMetric(f.median(name), name)
		if theirs := peer + "-" + name; f[theirs] != nil {
			b.ReportMetric(f.median(name)/f.median(theirs), name+"/"+peer)
		}
	}
}

// inRound runs one side once, and removes all that it made before the next begins.
func inRound(b *testing.B, run func(testing.TB)) {
	r := &round{TB: b}
	defer func() {
		for _, cleanup := range slices.Backward(r.cleanups) {
			cleanup()
		}
	}()
	run(r)
}

type round struct {
	testing.TB
	cleanups []func()
}

func (r *round) Cleanup(f func()) { r.cleanups = append(r.cleanups, f) }

// usage returns a process's resident memory in MiB, and the processor time that it has used.
func usage(tb testing.TB, pid int) (resident float64, busy time.Duration) {
	process, err := procfs.NewProc(pid)
	check(tb, err)
	stat, err := process.Stat()
	check(tb, err)
	return float64(stat.ResidentMemory()) / (1 << 20), time.Duration(stat.CPUTime() * float64(time.Second))
}

// idleShare returns the percent of a core that a process uses in a time.
func idleShare(tb testing.TB, pid int, span time.Duration) float64 {
	_, before := usage(tb, pid)
	time.Sleep(span)
	_, after := usage(tb, pid)
	return 100 * float64(after-before) / float64(span)
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
