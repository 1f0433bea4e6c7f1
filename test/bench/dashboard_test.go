//go:build lab

package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/browser"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

// painted returns when the frame was drawn in which a condition first held, by the machine's clock.
func painted(tb testing.TB, page *browser.Page, condition string) time.Time {
	return time.UnixMilli(browser.Eval[int64](tb, page, `new Promise(done => {
		const look = () => requestAnimationFrame(() => (`+condition+`) ? setTimeout(() => done(Date.now())) : look());
		look();
	})`))
}

func hasTiles(count int) string {
	return fmt.Sprint(`document.querySelectorAll(".tiles a").length === `, count)
}

func BenchmarkDashboard(b *testing.B) {
	hosts, all, f := 5001, figures{}, startFleet(b, 1)
	f.grow(b, hosts-1)
	f.Converge(b, hosts)
	leader, page := f.controllers[0].ControlPlane.PID(), browser.Start(b).Open(b, "about:blank")
	// By then the leader has collected the garbage of the nodes' arrival.
	time.Sleep(2 * time.Minute)
	all.add("unwatched-leader-cpu-%", idleShare(b, leader, idleTime))
	const firstPaint = `performance.getEntriesByName("first-contentful-paint")[0].startTime`
	for round := range *rounds {
		start := time.Now()
		ctl := f.Start(b, "dashboard", loopback.Command{Program: "ctl", Args: []string{"dashboard", "--no-open"}})
		ctl.AwaitLog(b, "\n")
		url, _, _ := strings.Cut(ctl.Log(), "\n")
		page.Go(b, url)
		all.add("command-to-all-tiles-ms", milliseconds(painted(b, page, hasTiles(hosts)).Sub(start)))
		home := page.URL(b)

		page.Go(b, "about:blank")
		start = time.Now()
		page.Go(b, home)
		all.add("load-to-all-tiles-ms", milliseconds(painted(b, page, hasTiles(hosts)).Sub(start)))
		all.add("load-to-first-paint-ms", browser.Eval[float64](b, page, firstPaint))
		all.add("idle-leader-cpu-%", idleShare(b, leader, idleTime))
		all.add("idle-ctl-cpu-%", idleShare(b, ctl.PID(), idleTime/3))

		start = time.Now()
		call[bool](b, f.crowd, "Leave", 1)
		hosts--
		all.add("host-leaves-ms", milliseconds(painted(b, page, hasTiles(hosts)).Sub(start)))

		page.Type(b, "/node-499")
		painted(b, page, hasTiles(11))
		start = time.Now()
		page.Type(b, "9")
		all.add("search-ms", milliseconds(painted(b, page, hasTiles(1)).Sub(start)))

		// The page is hardest to keep current while every wave changes it.
		accepted := &pb.ApplyChangeResponse{}
		f.Ctl("config", "set", fmt.Sprint("kubelet.config.maxPods=", 50+round), "rollout.maxUnavailable=50", "--yes", "--no-wait", "-o", "json").
			Decode(b, accepted)
		id := accepted.GetOperation().GetId()
		page.Go(b, fmt.Sprint(home, "/operations/", id))
		painted(b, page, `document.querySelector("#wave progress")?.value > 1500`)
		_, err := f.admin.ControlOperation(b.Context(), &pb.ControlOperationRequest{Id: id, Control: pb.Control_CONTROL_PAUSE})
		check(b, err)
		start = time.Now()
		all.add("pause-in-rollout-ms", milliseconds(painted(b, page, `document.querySelector("#state").innerText === "Paused"`).Sub(start)))
		page.Review(b, "fleet-operation")
		f.Ctl("operation", "resume").OK(b)
		page.Expect(b, "#state", "Succeeded")
		page.Go(b, home)
		page.Review(b, "fleet-overview")
		page.Go(b, home+"/secrets")
		page.Review(b, "fleet-secrets")
		ctl.Stop(b)
	}
	all.report(b, "")
}
