package rehearsal

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"pgregory.net/rapid"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/host/cri"
)

const (
	starts    = "the new command line starts"
	undecided = "could not be tried"
	policy    = `{"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "Metadata"}]}`
)

func TestWhatTheRealProgramsRefuse(t *testing.T) {
	for _, test := range []struct{ program, args, file, want string }{
		{bundle.APIServer, "--audit-policy-file=/etc/own/file --audit-log-path /srv/users/audit --audit-log-maxage=$(AGE) " +
			"--etcd_servers http://127.0.0.1:2 --etcd-servers-overrides=/events#http://127.0.0.1:3", policy, starts},
		{bundle.APIServer, "--no-such-flag", "", "unknown flag: --no-such-flag"},
		{bundle.APIServer, "--secure-port=$(PASSWORD)", "", `invalid argument "(hidden)"`},
		{bundle.APIServer, "--feature-gates=Nope=true", "", "unrecognized feature gate: Nope"},
		{bundle.APIServer, "--enable-admission-plugins=Nope", "", `"Nope\" is unknown`},
		{bundle.APIServer, "--enable-admission-plugins=Priority --disable-admission-plugins=Priority", "", "overlapped"},
		{bundle.APIServer, "--audit-policy-file=/etc/own/missing", "", "no such file"},
		{bundle.APIServer, "--authentication-config=/etc/own/file", "password: hunter2-7", "'Kind' is missing in '(hidden)'"},
		{bundle.APIServer, "--enable-admission-plugins=EventRateLimit --admission-control-config-file=/etc/own/file",
			`{"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration"}`, "limits"},
		{bundle.Etcd, "--snapshot-count=9000", "", starts},
		{bundle.Etcd, "--no-such-flag", "", "flag provided but not defined"},
		{bundle.Etcd, "--heartbeat-interval=900", "", "at least as 5 times"},
		{bundle.Etcd, "--log-outputs=/dev/null", "", undecided},
		{bundle.Etcd, "-config-file /etc/own/file", "name: other", undecided},
		{bundle.Scheduler, "--v=2 --version=false", "", starts},
		{bundle.Scheduler, "--no-such-flag", "", "unknown flag: --no-such-flag"},
		{bundle.ControllerManager, "--feature-gates=Nope=true", "", "unrecognized feature gate: Nope"},
	} {
		t.Run(test.program+" "+test.args, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, test.program)
			if test.program == bundle.Etcd {
				s.bin = tool(t, "etcd-*/etcd")
			} else {
				s.bin = tool(t, "kubernetes-"+cmp.Or(os.Getenv("KUBE_VERSION"), "*")+"/"+test.program)
			}
			got := s.try(t, setting{args: strings.Fields(test.args), file: test.file})
			if expect(t, got, test.want); test.want != starts && test.want != undecided {
				expect(t, got, "refused: "+test.program+" does not start")
			}
			if strings.Contains(got, "hunter2") {
				t.Errorf("a secret is in %q", got)
			}
		})
	}
}

func TestEtcdMayLogBesideItsData(t *testing.T) {
	s := newSite(t, bundle.Etcd)
	s.bin = tool(t, "etcd-*/etcd")
	expect(t, s.try(t, setting{args: []string{"--log-outputs=/no/such/data/etcd.log"}, patch: func(pod *corev1.Pod) {
		data := corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: bundle.EtcdDataDir}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "data", VolumeSource: data})
		c := &pod.Spec.Containers[0]
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: "data", MountPath: "/no/such/data"})
	}}), undecided)
}

func TestOnlyProofRefusesAChange(t *testing.T) {
	exits := func(code int, cause string) func(context.Context) (cri.GuestExit, error) {
		return func(context.Context) (cri.GuestExit, error) { return cri.GuestExit{Code: code, Cause: cause}, nil }
	}
	container := func(patch func(*corev1.Container)) func(*corev1.Pod) {
		return func(pod *corev1.Pod) { patch(&pod.Spec.Containers[0]) }
	}
	for name, test := range map[string]struct {
		// The new command line exits, and the old one starts, unless these say otherwise.
		next, old func(context.Context) (cri.GuestExit, error)
		patch     func(*corev1.Pod)
		refused   bool
	}{
		"an unset variable":                {patch: container(func(c *corev1.Container) { c.Args = []string{"--v=$(UNSET)"} }), refused: true},
		"an exit":                          {refused: true},
		"a file that a volume lacks":       {next: exits(1, "open /srv/users/x: no such file or directory"), refused: true},
		"the old one exits too":            {old: exits(1, "Error: no")},
		"it is killed":                     {next: exits(137, "Error: no")},
		"it writes to its writable volume": {next: exits(1, "open /srv/users/x: read-only file system")},
		"the runtime fails":                {next: func(context.Context) (cri.GuestExit, error) { return cri.GuestExit{}, errors.New("down") }},
		"it hangs": {next: func(ctx context.Context) (cri.GuestExit, error) {
			<-ctx.Done()
			return cri.GuestExit{}, ctx.Err()
		}},
		"a sidecar may write its file": {next: exits(1, "open /srv/users/x: no such file or directory"), patch: func(pod *corev1.Pod) {
			pod.Spec.Containers = slices.Insert(pod.Spec.Containers, 0, corev1.Container{Name: "sidecar"})
		}},
		"an init container":     {patch: func(pod *corev1.Pod) { pod.Spec.InitContainers = []corev1.Container{{}} }},
		"an emptyDir":           {patch: func(pod *corev1.Pod) { pod.Spec.Volumes[1].HostPath = nil }},
		"a wrapper":             {patch: container(func(c *corev1.Container) { c.Command[0] = "sh" })},
		"the kubelet's own":     {patch: container(func(c *corev1.Container) { c.Args = []string{"--master=$(KUBERNETES_SERVICE_HOST)"} })},
		"a field as a variable": {patch: container(func(c *corev1.Container) { c.Env[0].ValueFrom = &corev1.EnvVarSource{} })},
		"privileges": {patch: container(func(c *corev1.Container) {
			c.SecurityContext = &corev1.SecurityContext{Privileged: ptr.To(true)}
		})},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, bundle.Scheduler)
			if name == "it hangs" {
				s.change.Limit = 50 * time.Millisecond
			}
			s.instead = func(ctx context.Context, guest cri.Guest) (cri.GuestExit, error) {
				for _, m := range guest.Config.GetMounts() {
					if !m.GetReadonly() {
						t.Errorf("%s is writable", m.GetContainerPath())
					}
				}
				run, otherwise := test.old, exits(0, "")
				if slices.Contains(guest.Config.GetCommand(), "--new") {
					run, otherwise = test.next, exits(1, "Error: no")
				}
				if run == nil {
					run = otherwise
				}
				return run(ctx)
			}
			want := undecided
			if test.refused {
				want = "refused: "
			}
			expect(t, s.try(t, setting{args: []string{"--new"}, patch: test.patch}), want)
		})
	}
}

func TestAPodThatStaysOrIsDeadIsNotRehearsed(t *testing.T) {
	s := newSite(t, bundle.APIServer)
	said := s.try(t, setting{})
	s.change.Healthy = nil
	if said += s.try(t, setting{args: []string{"--no-such-flag"}}); said != "" || s.runs.Load() > 0 {
		t.Errorf("%d runs, and: %s", s.runs.Load(), said)
	}
}

func TestEscapedTextIsNotExpanded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, value := rapid.StringOf(rapid.RuneFrom([]rune("$()A"))).Draw(t, "text"), rapid.String().Draw(t, "value")
		v := variables{values: map[string]string{"A": value}}
		if got := v.expand(strings.ReplaceAll(text, "$", "$$") + "$(A)"); got != text+value || v.unknown {
			t.Fatalf("got %q", got)
		}
	})
}
