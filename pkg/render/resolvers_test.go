package render_test

import (
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/render"
)

func TestPreflightIsToldWhetherCoreDNSUsesTheHostsResolvers(t *testing.T) {
	for line, want := range map[string]bool{
		"kubelet: {config: {maxPods: 30}}":                                       true,
		"nodePools: [{name: edge, kubelet: {config: {resolvConf: /etc/pods}}}]":  true,
		"kubelet: {config: {resolvConf: /etc/pods}}":                             false,
		"nodePools: [{name: default, kubelet: {extraArgs: [--resolv-conf=/a]}}]": false,
		"components: {coredns: {forward: [192.0.2.53]}}":                         false,
		"components: {coredns: {extraConfig: forward . 192.0.2.53}}":             false,
		"components: {coredns: {extraConfig: forward . /etc/resolv.conf}}":       true,
		"components: {coredns: {enable: false}}":                                 false,
	} {
		if got := render.Requirements(cluster(t, line).Configs.Kubelet, config.DefaultPool).HostResolvers; got == nil || *got != want {
			t.Errorf("%s: want %v", line, want)
		}
	}
}
