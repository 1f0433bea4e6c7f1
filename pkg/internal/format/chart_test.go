package format_test

import (
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/internal/format"
	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
)

func TestAChartNeedsFormat5(t *testing.T) {
	c := tc.Config("addons: [{name: shop, rendered: {revision: 1}, manifest: '{apiVersion: v1, kind: Namespace, metadata: {name: a}}'}]\n")
	err := format.CheckConfig(c, 4)
	if err == nil || !strings.Contains(err.Error(), "addons.chart needs format 5") || !strings.Contains(err.Error(), "`ctl upgrade`") {
		t.Errorf("got %v", err)
	}
	if err := format.CheckConfig(c, 5); err != nil {
		t.Error(err)
	}
}
