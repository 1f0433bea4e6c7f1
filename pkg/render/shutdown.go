package render

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/grace"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// gracefulShutdown has the kubelet stop its pods before the host goes down, and the apiserver before etcd.
const gracefulShutdown difference = 3

const (
	// logindDropIn is read after the kubelet's 99-kubelet.conf and after unattended-upgrades-logind-maxdelay.conf.
	logindDropIn = "/etc/systemd/logind.conf.d/zz-eyewall.conf"
	// debianInhibitDelay is what the second of those sets, overruling the first.
	debianInhibitDelay = 30 * time.Second
)

// addShutdownPeriods completes a kubelet's settings, which have the user's overlays in them already.
// It adds nothing that would overrule those, or with which the kubelet would refuse to start.
func addShutdownPeriods(settings document, args flags) {
	byPriority, _ := settings[grace.ByPriorityField].([]any)
	if len(byPriority) > 0 || !gateIsOn("GracefulNodeShutdown", settings, args) {
		return
	}
	period := func(field string) (time.Duration, bool) {
		text, set := settings[field].(string)
		value, _ := time.ParseDuration(text) // The cluster file's check has parsed it.
		return value, set
	}
	total, hasTotal := period(grace.TotalField)
	critical, hasCritical := period(grace.CriticalField)
	if !hasCritical && (!hasTotal || total >= grace.DefaultOrdinary+grace.DefaultCritical) {
		critical = grace.DefaultCritical
		settings[grace.CriticalField] = critical.String()
	}
	if !hasTotal {
		settings[grace.TotalField] = (grace.DefaultOrdinary + critical).String()
	}
}

// gateIsOn judges a beta feature that is on by default, as the kubelet does: a flag beats the file, and a name beats AllBeta.
func gateIsOn(name string, settings document, args flags) bool {
	gates := map[string]bool{}
	inFile, _ := settings["featureGates"].(document)
	for gate, on := range inFile {
		gates[gate] = on == true
	}
	for _, item := range args.items("feature-gates") {
		gate, value, _ := strings.Cut(item, "=")
		gates[strings.TrimSpace(gate)], _ = strconv.ParseBool(strings.TrimSpace(value))
	}
	for _, gate := range []string{name, "AllBeta"} {
		if on, set := gates[gate]; set {
			return on
		}
	}
	return true
}

// logindFiles lets a kubelet delay a shutdown for as long as it asks. One that is allowed less stops no pod at all.
func logindFiles(c *config.Cluster, kubelet *pb.Kubelet) []*pb.File {
	total := grace.Of(kubelet.GetConfig()).Total()
	if lacks(c, gracefulShutdown) || total <= debianInhibitDelay {
		return nil
	}
	content := fmt.Appendf(nil, "# Written by Eyewall, for the kubelet's graceful shutdown.\n[Login]\nInhibitDelayMaxSec=%.0f\n",
		math.Ceil(total.Seconds()))
	return []*pb.File{{Path: logindDropIn, Content: content, Mode: 0o644}}
}

// afterAPIServer holds etcd back at a shutdown. The kubelet stops all pods of one priority at once,
// and an apiserver that has lost its etcd can neither finish its requests nor leave the kubernetes Service.
func afterAPIServer(c *config.Cluster) *corev1.Lifecycle {
	if lacks(c, gracefulShutdown) {
		return nil
	}
	ask := httpGet(corev1.URISchemeHTTP, loopback, grace.HookPort, grace.HookPath)
	return &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{HTTPGet: ask.HTTPGet}}
}
