package kube

import (
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
)

func TestACustomResourceKeepsItsPlaceBesideAWebhook(t *testing.T) {
	c := newCluster(t)
	var up atomic.Bool
	up.Store(true)
	webhook := c.lateWebhook(c.ns, &up)
	before := strings.Replace(widget, "name: w}", "name: before}", 1)
	a := c.newApplier()
	a.apply(c.addon("a", widgetCRD, before, webhook, widget))
	written := func(manifest string) int { return must(strconv.Atoi(c.field(manifest, "metadata", "resourceVersion"))) }
	if written(before) > written(webhook) || written(widget) < written(webhook) {
		t.Errorf("written at %d, %d and %d, want them in order", written(before), written(webhook), written(widget))
	}
	a.apply()
}
