package nodelet

import (
	"context"

	"github.com/eyewall-k8s/eyewall/pkg/metrics"
)

func (a *agent) serveMetrics(ctx context.Context) error {
	return metrics.Serve(ctx, a.MetricsAddress, func(m metrics.Sheet) {
		report := a.report.Get()
		m.Flag("nodelet_connected", "The host has a stream to the leader.", a.link.State.Get().Err == nil)
		m.Flag("nodelet_applied", "The host matches the newest bundle that it holds.",
			report.GetAppliedHash() != "" && report.GetAppliedHash() == a.desired.Get().hash && report.GetApplyError() == "")
		const repairs = "The drift that has been undone since nodelet started."
		m.Counter("drift_repairs_total", repairs, a.outcome.Get().repairCount, "where", "host")
		m.Counter("drift_repairs_total", repairs, a.applier.RepairCount(), "where", "kubernetes")
		for _, c := range report.GetComponents() {
			m.Flag("component_healthy", "A process runs and answers.", c.GetHealthy(), "component", c.GetName())
		}
		for _, c := range report.GetCertificates() {
			if c.GetExpireTime() != nil {
				m.Time("certificate_expiry", "When a certificate in use expires.", c.GetExpireTime().AsTime(),
					"component", c.GetComponent(), "path", c.GetPath())
			}
		}
	})
}
