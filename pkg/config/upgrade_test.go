package config

import (
	"fmt"
	"strings"
	"testing"
)

func atVersion(version string, overrides ...string) string {
	var images []string
	for _, override := range overrides {
		name, tag, _ := strings.Cut(override, ":")
		images = append(images, fmt.Sprintf(`%s: "r.example.com:5000/%[1]s:%s"`, name, tag))
	}
	return fmt.Sprintf("name: a\nkubernetesVersion: %s\nimages: {overrides: {%s}}\n", version, strings.Join(images, ", "))
}

func TestVersionsFollowTheSkewPolicyAndEtcdsFloors(t *testing.T) {
	const was, next = "v1.34.3", "v1.35.0"
	digest := "@sha256:" + strings.Repeat("a", 64)
	for name, c := range map[string]struct{ live, next, want string }{
		"an older patch":  {atVersion(was), atVersion("v1.34.1"), ""},
		"the next minor":  {atVersion(was), atVersion(next), ""},
		"a skipped minor": {atVersion(was), atVersion("v1.36.0"), "kubernetesVersion: …go to 1.35 first"},
		"an older minor":  {atVersion(was), atVersion("v1.33.9"), "kubernetesVersion: …cannot be downgraded"},
		"an apiserver left behind": {atVersion(was, "kube-apiserver:"+was), atVersion(next, "kube-apiserver:"+was),
			"images.overrides.kube-apiserver: …skew"},
		"a scheduler one behind": {atVersion(was), atVersion(next, "kube-scheduler:"+was), ""},
		"a scheduler two behind": {atVersion(was), atVersion(next, "kube-scheduler:v1.33.0"), "images.overrides.kube-scheduler: …skew"},
		"a controller manager ahead": {atVersion(was), atVersion(was, "kube-controller-manager:"+next+digest),
			"images.overrides.kube-controller-manager: …skew"},
		"kube-proxy three behind":          {atVersion(was), atVersion(next, "kube-proxy:v1.32.0"), ""},
		"kube-proxy four behind":           {atVersion(was), atVersion(next, "kube-proxy:v1.31.0"), "images.overrides.kube-proxy: …skew"},
		"a skew that the change leaves be": {atVersion(was, "kube-scheduler:v1.30.0"), atVersion("v1.34.4", "kube-scheduler:v1.30.0"), ""},
		"a tag that is no version":         {atVersion(was), atVersion(next, "kube-apiserver:nightly", "etcd:nightly"), ""},
		"an older patch of etcd":           {atVersion(was), atVersion(was, "etcd:3.6.4-0"), ""},
		"an older minor of etcd":           {atVersion(was), atVersion(was, "etcd:3.5.33-0"), "images.overrides.etcd: …cannot be downgraded"},
		"a skipped minor of etcd": {atVersion(was, "etcd:v3.5.33"), atVersion(was, "etcd:v3.7.0"),
			"images.overrides.etcd: …go to 3.6 first"},
		"etcd 3.5 below its floor": {atVersion(was, "etcd:3.5.31-0"), atVersion(was), "images.overrides.etcd: …go to 3.5.32 or later"},
		"etcd 3.5 at its floor":    {atVersion(was, "etcd:3.5.32-0"), atVersion(was), ""},
		"etcd 3.6 below its floor": {atVersion(was, "etcd:v3.6.10"), atVersion(was, "etcd:v3.7.0"),
			"images.overrides.etcd: …go to 3.6.11 or later"},
		"fewer learners":      {atVersion(was), atVersion(was) + "etcd: {extraArgs: [--max-learners=1]}", "etcd.extraArgs: …below 2"},
		"fewer by a variable": {atVersion(was), atVersion(was) + "etcd: {extraEnv: {ETCD_MAX_LEARNERS: '1'}}", "etcd.extraEnv: …below 2"},
		"more learners":       {atVersion(was), atVersion(was) + "etcd: {extraArgs: [--max-learners=3]}", ""},
		"as few as before": {atVersion(was) + "etcd: {extraArgs: [--max-learners=1]}",
			atVersion(next) + "etcd: {extraArgs: [--max-learners=1]}", ""},
		"etcd 3.6 at its floor": {atVersion(was, "etcd:v3.6.11"), atVersion(was, "etcd:v3.7.0"), ""},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Replace(mustLoad(t, c.live), mustLoad(t, c.next))
			if c.want != "" {
				wantErrors(t, err, c.want)
			} else if err != nil {
				t.Error(err)
			}
		})
	}
}

func TestReplaceKeepsAWholeConfigAndRefusesWhatCannotChange(t *testing.T) {
	past := mustLoad(t, fullFile(t))
	live, err := Set(past, []string{"rollout.timeout=17m"})
	if err != nil {
		t.Fatal(err)
	}
	got, err := Replace(live, past)
	if err != nil {
		t.Fatal(err)
	}
	wantSame(t, got, mustLoad(t, fullFile(t)))

	_, err = Replace(mustLoad(t, minimal), mustLoad(t, minimal+"network: {domain: k8s.test}"))
	wantErrors(t, err, "network.domain: cannot change")
}
