//go:build lab

package bench

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/client"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

const (
	// changesPerRound are delivered one after another, and the median of their p99 counts.
	changesPerRound = 5
	// betweenChanges lets the answers to one change arrive before the next.
	betweenChanges = 3 * time.Second
	// idleTime spans several rounds of keepalives.
	idleTime = 30 * time.Second
)

// fleet is a loopback cluster whose workers are simulated. The controllers' own nodelets write files only.
type fleet struct {
	*loopback.Cluster
	controllers []*loopback.Host
	admin       *client.Client
	crowd       crowd
	enrolment   Enrolment
}

func metricsAddress(h *loopback.Host) string { return h.Address + ":7480" }

func startFleet(tb testing.TB, controllers int) *fleet {
	f := &fleet{Cluster: loopback.New(tb), crowd: startCrowd(tb)}
	for i := range controllers {
		h := f.Host(tb, fmt.Sprint("c", i+1))
		if i == 0 {
			h.Init(tb, loopback.ClusterFile("network: {provider: none, podCIDR: 10.64.0.0/10}\n")).OK(tb)
		} else {
			h.RunControlPlane(h.JoinArgs(f.controllers[0].Server(), f.Token(tb, "controller"))...).OK(tb)
		}
		h.StartControlPlane(tb, "--metrics-address", metricsAddress(h))
		h.StartNodelet(tb)
		f.controllers, f.enrolment.Servers = append(f.controllers, h), append(f.enrolment.Servers, h.Server())
	}
	f.Converge(tb, controllers)
	var err error
	f.admin, err = client.Open(f.Credentials, f.enrolment.Servers...)
	check(tb, err)
	tb.Cleanup(func() { _ = f.admin.Close() })
	// Real hosts would each sync their credentials to a disk of their own.
	f.enrolment.Dir, err = os.MkdirTemp("/dev/shm", "eyewall-bench-")
	check(tb, err)
	tb.Cleanup(func() { _ = os.RemoveAll(f.enrolment.Dir) })
	f.enrolment.Token = f.Token(tb, "worker")
	return f
}

// enrol returns once the new nodes have their credentials, as `nodelet join` does.
func (f *fleet) enrol(tb testing.TB, count int) {
	f.enrolment.Count = count
	call[bool](tb, f.crowd, "Enrol", f.enrolment)
}

// grow returns once the new nodes have their bundles and certificates too.
func (f *fleet) grow(tb testing.TB, count int) {
	f.enrol(tb, count)
	call[bool](tb, f.crowd, "Start", true)
}

func (f *fleet) leader(tb testing.TB) *loopback.Host {
	name := f.AwaitStatus(tb, "there is a leader", func(s *pb.Status) bool { return s.GetLeader() != "" }).GetLeader()
	return f.controllers[slices.IndexFunc(f.controllers, func(h *loopback.Host) bool { return h.Name == name })]
}

func scrape(tb testing.TB, h *loopback.Host, name string) float64 {
	value, err := metric(h, name)
	check(tb, err)
	return value
}

func metric(h *loopback.Host, name string) (value float64, err error) {
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get("http://" + metricsAddress(h) + "/metrics")
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(text), "\n"+name+" ")
	_, err = fmt.Sscan(rest, &value)
	return value, err
}

type delivery struct {
	// p99 is in milliseconds.
	p99  float64
	size int
}

// deliveries times each change from the start of the call that makes it.
func deliveries(tb testing.TB, c crowd, count int, change func()) (d delivery) {
	var all []float64
	for range changesPerRound {
		time.Sleep(betweenChanges)
		start := time.Now()
		change()
		arrivals := call[Arrivals](tb, c, "Await", Awaited{newToken, count})
		all, d.size = append(all, milliseconds(arrivals.since(start, 99))), arrivals.Size
	}
	d.p99 = percentile(all, 50)
	return d
}

// measureFleet returns the size of what a new token sends to each node.
func measureFleet(tb testing.TB, all figures, count int) int {
	f := startFleet(tb, 1)
	pid := f.controllers[0].ControlPlane.PID()
	empty, busy := usage(tb, pid)
	start := time.Now()
	f.enrol(tb, count)
	all.add("enrol-s", time.Since(start).Seconds())
	call[bool](tb, f.crowd, "Start", true)
	all.add("enrol-and-start-s", time.Since(start).Seconds())
	f.Converge(tb, count+1)
	_, used := usage(tb, pid)
	all.add("enrol-and-start-cpu-ms/node", milliseconds(used-busy)/float64(count))

	d := deliveries(tb, f.crowd, count, func() {
		_, err := f.admin.Rotate(tb.Context(), &pb.RotateRequest{Secret: pb.Secret_SECRET_BOOTSTRAP_TOKEN})
		check(tb, err)
	})
	all.add("deliver-p99-ms", d.p99)
	all.add("change-bytes", float64(d.size))
	f.Converge(tb, count+1)
	resident, _ := usage(tb, pid)
	all.add("memory-MiB", resident)
	all.add("memory-KiB/node", (resident-empty)*1024/float64(count))

	serial := scrape(tb, f.controllers[0], "eyewall_state_serial")
	all.add("idle-cpu-%", idleShare(tb, pid, idleTime))
	all.add("idle-writes", scrape(tb, f.controllers[0], "eyewall_state_serial")-serial)
	start = time.Now()
	status := f.Ctl("status").OK(tb)
	all.add("status-ms", milliseconds(time.Since(start)))
	all.add("status-lines", float64(strings.Count(status.Stdout, "\n")))
	return d.size
}

func BenchmarkFleet(b *testing.B) {
	for _, count := range []int{500, 5000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			all := figures{}
			for range *rounds {
				var size int
				inRound(b, func(tb testing.TB) { size = measureFleet(tb, all, count) })
				if *peerToo {
					inRound(b, func(tb testing.TB) { measureEtcd(tb, all, count, size) })
				}
			}
			all.report(b, "etcd")
		})
	}
}

// failover kills the leader, and starts it again once every node is back.
func (f *fleet) failover(tb testing.TB, all figures, prefix string, count int) {
	leader, bundles := f.leader(tb), call[int](tb, f.crowd, "Bundles", true)
	term := scrape(tb, leader, "eyewall_raft_term")
	call[bool](tb, f.crowd, "ExpectNewLeader", true)
	var open float64
	for _, h := range f.controllers {
		if h != leader {
			open += scrape(tb, h, "process_open_fds")
		}
	}
	all.add(prefix+"idle-connections/node", open/float64(count))
	start := time.Now()
	leader.ControlPlane.Kill()
	all.add(prefix+"back-s", call[Arrivals](tb, f.crowd, "Await", Awaited{newLeader, count}).since(start, 100).Seconds())
	all.add(prefix+"elections", scrape(tb, f.leader(tb), "eyewall_raft_term")-term)
	leader.StartControlPlane(tb, "--metrics-address", metricsAddress(leader))
	f.Converge(tb, count+3)
	all.add(prefix+"bundles-resent", float64(call[int](tb, f.crowd, "Bundles", true)-bundles))
}

// restartFollowers ends the nodes' idle connections, as a new release on the controllers does.
func (f *fleet) restartFollowers(tb testing.TB) {
	leader := f.leader(tb)
	for _, h := range f.controllers {
		if h != leader {
			h.ControlPlane.Kill()
			h.StartControlPlane(tb, "--metrics-address", metricsAddress(h))
			loopback.Eventually(tb, h.Name+" follows again", func() error {
				if led, err := metric(h, "eyewall_raft_has_leader"); led == 0 {
					return errors.Join(errors.New("it knows of no leader"), err)
				}
				return nil
			})
		}
	}
}

func BenchmarkFailover(b *testing.B) {
	for _, count := range []int{500, 5000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			all, f := figures{}, startFleet(b, 3)
			f.grow(b, count)
			f.Converge(b, count+3)
			for range *rounds {
				// By then each node has connected to every controller, as in a fleet at rest.
				time.Sleep(time.Minute + 5*time.Second)
				f.failover(b, all, "", count)
				f.restartFollowers(b)
				f.failover(b, all, "cold-", count)
			}
			all.report(b, "")
		})
	}
}

// BenchmarkFlood times a good join and a status, alone and beside 32 clients that send bad joins as fast as they can.
func BenchmarkFlood(b *testing.B) {
	all, f := figures{}, startFleet(b, 1)
	measure := func(prefix string) {
		for range 5 * *rounds {
			start := time.Now()
			f.grow(b, 1)
			all.add(prefix+"join-ms", milliseconds(time.Since(start)))
			start = time.Now()
			f.Ctl("status").OK(b)
			all.add(prefix+"status-ms", milliseconds(time.Since(start)))
		}
	}
	measure("calm-")
	flood, start := startCrowd(b), time.Now()
	call[bool](b, flood, "Flood", Enrolment{Servers: f.enrolment.Servers, Token: f.enrolment.Token, Count: 32})
	time.Sleep(2 * time.Second)
	measure("")
	all.add("refusals/s", float64(len(call[Arrivals](b, flood, "Await", Awaited{refusal, 1}).Times))/time.Since(start).Seconds())
	all.report(b, "calm")
}
