package kube

import (
	"os"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/kube"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestADryRunLeavesToOthersWhatTheApplierWould(t *testing.T) {
	c := clusterOn(t, shared)
	frozen := `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: $NS, name: frozen}, immutable: true, data: {key: VALUE}}`
	crd := strings.Replace(widgetCRD, "scope:", `conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1],
    clientConfig: {caBundle: Cg==, service: {namespace: $NS, name: absent}}}}, scope:`, 1)
	c.create(strings.Replace(frozen, "VALUE", "theirs", 1), strings.Replace(crd, "Cg==", caBundle(), 1))
	defer c.delete(crd)
	c.eventually("the CRD established", func() bool { return c.holds(crd, "InitialNamesAccepted") })
	after := c.addon("app", frozen, crd)
	after.Ignore = []*pb.IgnoreRule{{Fields: []string{"data.key"}}}
	client := must(kube.Dial(c.server.url(), c.server.ca.pem, must(os.ReadFile(c.server.path("admin.pem")))))
	defer client.Close()
	if run := client.DryRun(c.Context(), nil, []*pb.Addon{after}); run.GetAccepted() != 2 {
		t.Errorf("the dry run gave %v", run)
	}
}
