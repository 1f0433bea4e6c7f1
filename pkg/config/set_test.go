package config

import (
	"slices"
	"strings"
	"testing"
)

func changeLines(changes []Change) []string {
	lines := make([]string, len(changes))
	for i, c := range changes {
		lines[i] = c.Path + ": " + c.Old + " > " + c.New
	}
	return lines
}

func TestSetAndDiff(t *testing.T) {
	live := mustLoad(t, fullFile(t))
	// Assignments and changes have " | " between them.
	for _, tc := range []struct{ assignments, want string }{
		{"rollout.timeout=600s", ""},
		{"rollout.timeout=1d | apiServer.aggregation=no", "apiServer.aggregation: true > false | rollout.timeout: 10m > 24h"},
		{"rollout=null", `rollout.timeout: 10m > 5m | rollout.maxUnavailable: "3" > 10%`},
		{"apiServer.localProxy=null", "apiServer.localProxy: true > null"},
		{"kubernetesVersion=1.34.4", "kubernetesVersion: v1.34.3 > v1.34.4"},
		{"components.kubeProxy.mode=null", ""},
		{"scheduler.extraArgs=--feature-gates=A=true,B=false", `scheduler.extraArgs: [--v=2] > ["--feature-gates=A=true,B=false"]`},
		{"scheduler.extraArgs=[--a, --b]", "scheduler.extraArgs: [--v=2] > [--a, --b]"},
		{"scheduler.extraArgs=", "scheduler.extraArgs: [--v=2] > []"},
		{"scheduler.extraArgs[1]=--a | scheduler.extraArgs.0=null", "scheduler.extraArgs: [--v=2] > [--a]"},
		{"nodePools.gpu.labels.tier=010", `nodePools.gpu.labels.tier: gold > "010"`},
		{"nodePools[2].labels.example.com/a.b=c", "nodePools.gpu.labels.example.com/a.b:  > c"},
		{`nodePools[gpu].labels["node-role.kubernetes.io/gpu"]=null`, `nodePools.gpu.labels.node-role.kubernetes.io/gpu: "" > `},
		{`nodePools.default.labels.a\.b=c`, "nodePools.default.labels.a.b:  > c"},
		{"nodePools.default.taints=a=b:NoExecute", "nodePools.default.taints: [] > [{key: a, value: b, effect: NoExecute}]"},
		{"nodePools.7={labels: {a: b}}", `nodePools.7.name:  > "7" | nodePools.7.labels.a:  > b | nodePools.7.ephemeral:  > false`},
		{"nodePools.spot=null", "nodePools.spot.name: spot >  | nodePools.spot.ephemeral: true >  | nodePools.spot.forgetAfter: 1m30s > "},
		{"nodePools.spot.ephemeral=false", "nodePools.spot.ephemeral: true > false | nodePools.spot.forgetAfter: 1m30s > "},
		{"kubelet.config.evictionHard.memory.available=5%", "kubelet.config.evictionHard.memory.available:  > 5%"},
		{"kubelet.config.evictionHard={}", "kubelet.config.evictionHard:  > {}"},
		{"kubelet.config.evictionHard.a=null", ""},
		{"kubelet.config.maxPods=0", "kubelet.config.maxPods: 200 > 0"},
		{"addons.settings.enable=false", "addons.settings.enable: true > false"},
		{"apiServer.extraEnv.TOKEN=a: [b", "apiServer.extraEnv.TOKEN: (hidden) > (hidden, changed)"},
		{"etcd.extraEnv.A=hunter2", "etcd.extraEnv.A:  > (hidden)"},
		{"apiServer.extraFiles.audit.yaml.content=hunter2", "apiServer.extraFiles.audit.yaml.content: (68 bytes) > (7 bytes, changed)"},
		{"addons=null", "addons.settings.name: settings >  | addons.settings.enable: true >  | " +
			"addons.settings.systemTolerations: true >  | addons.settings.namespace: settings >  | addons.settings.manifest: (87 bytes) > "},
	} {
		t.Run(tc.assignments, func(t *testing.T) {
			got, err := Set(live, strings.Split(tc.assignments, " | "))
			if err != nil {
				t.Fatal(err)
			}
			if changes := strings.Join(changeLines(Diff(live, got)), " | "); changes != tc.want {
				t.Errorf("got  %s\nwant %s", changes, tc.want)
			}
		})
	}
	wantSame(t, live, mustLoad(t, fullFile(t)))
}

func TestSetRefusals(t *testing.T) {
	live := mustLoad(t, fullFile(t))
	for assignment, want := range map[string]string{
		"rollout.timeout":                    "rollout.timeout: is not an assignment",
		"rollout.timeout=":                   "rollout.timeout: needs one value",
		"rollout.timeout=soon":               `rollout.timeout: "soon" is not a duration`,
		"rollout.timeout.a=1":                "rollout.timeout.a: …holds a single value",
		"components.kube-proxy.enable=false": `components.kube-proxy.enable: …did you mean "kubeProxy"?`,
		"network.domain=a":                   "network.domain: cannot change on a live cluster",
		"etcd.extraArgs=--name=hunter2":      "etcd.extraArgs[0]: --name belongs to Eyewall",
		"etcd.extraArgs[5]=--a":              "etcd.extraArgs[5]: the list has 1 item",
		"etcd.extraArgs.a=--a":               "etcd.extraArgs.a: …have no names",
		"etcd.extraEnv={A: hunter2":          "etcd.extraEnv: in the value: not valid YAML",
		"etcd.extraEnv.A=\xff":               "etcd.extraEnv.A: the value is not UTF-8",
		"addons.absent=null":                 "addons.absent: there is no such item",
		"addons.absent.enable=false":         "addons.absent: has no manifest",
		"addons.new.files=a.yaml":            "addons.new.files[0]: files cannot be read here",
	} {
		t.Run(assignment, func(t *testing.T) {
			_, err := Set(live, []string{assignment})
			wantErrors(t, err, want)
		})
	}
}

func TestDiffNoticesOrderAndHidesSecrets(t *testing.T) {
	a := mustLoad(t, fullFile(t))
	a.Addons = append(a.Addons, Addon{Name: "second"})
	b := a.Clone()
	slices.Reverse(b.Addons)
	if got, want := changeLines(Diff(a, b)), []string{"addons: [settings, second] > [second, settings]"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if all := strings.Join(changeLines(Diff(nil, a)), "\n"); !strings.Contains(all, "name:  > prod") || strings.Contains(all, secret) {
		t.Errorf("a new cluster's changes lack its name or show a secret:\n%s", all)
	}
}

func FuzzSet(f *testing.F) {
	live := mustLoad(f, fullFile(f))
	f.Add("nodePools.gpu.labels.tier=a", "nodePools[0]=null")
	f.Add("apiServer.extraFiles.a.b.content= x\n", `kubelet.config={maxPods: "1"}`)
	f.Add("etcd.extraArgs=--v=2", `etcd.extraEnv["A"]=b`)
	f.Fuzz(func(t *testing.T, first, second string) {
		c, err := Set(live, []string{first, second})
		if err != nil {
			return
		}
		wantRoundTrips(t, c)
		if changes := Diff(live, c); (len(changes) == 0) != slices.Equal(live.JSON(), c.JSON()) {
			t.Fatalf("Diff gives %v, which disagrees with the JSON", changes)
		}
	})
}
