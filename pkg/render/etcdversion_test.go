package render_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/render"
)

func TestEtcdGetsTheProgressFlagOnceAndByANameThatItKnows(t *testing.T) {
	const flag = "watch-progress-notify-interval"
	for file, want := range map[string]string{
		"images: {overrides: {etcd: 'quay.io/coreos/etcd:v3.5.21'}}":  "--experimental-" + flag + "=5s",
		"images: {overrides: {etcd: 'registry.k8s.io/etcd:3.7.0-0'}}": "--" + flag + "=5s",
		"etcd: {extraArgs: [--experimental-" + flag + "=9s]}":         "--experimental-" + flag + "=9s",
	} {
		got := slices.DeleteFunc(command(t, cluster(t, file), bundle.Etcd), func(arg string) bool { return !strings.Contains(arg, flag) })
		wantEqual(t, file, got, []string{want})
	}
}

func TestEtcdHasRoomForTwoLearnersUnlessItIsTooOldOrTheUserSetsTheLimit(t *testing.T) {
	for file, want := range map[string]bool{
		"": true,
		"images: {overrides: {etcd: 'registry.k8s.io/etcd:3.7.0-0'}}": true,
		"images: {overrides: {etcd: 'quay.io/coreos/etcd:v3.5.21'}}":  false,
		"images: {overrides: {etcd: 'example.com/etcd:ours'}}":        true,
		"etcd: {extraArgs: [--max-learners=1]}":                       false,
		"etcd: {extraEnv: {ETCD_MAX_LEARNERS: '1'}}":                  false,
	} {
		target := cluster(t, file)
		wantEqual(t, file, render.EtcdTakesTwoLearners(target.Configs.Etcd), want)
		wantEqual(t, file+": the flag", slices.Contains(command(t, target, bundle.Etcd), "--max-learners=2"), want)
	}
}
