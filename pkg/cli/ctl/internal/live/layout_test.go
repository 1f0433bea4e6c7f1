package live

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/eyewall-k8s/eyewall/pkg/internal/describe"
	"github.com/eyewall-k8s/eyewall/pkg/internal/progress"
)

func env(pairs ...string) func(string) string {
	return func(name string) string {
		for _, pair := range pairs {
			if value, ok := strings.CutPrefix(pair, name+"="); ok {
				return value
			}
		}
		return ""
	}
}

func TestLayout(t *testing.T) {
	frame := progress.Frame{
		Title: "Operation 2: change apiServer.extraArgs", Phase: "phase: hosts", Causes: []string{"kube-apiserver on c2: connection refused"},
		Rows: []progress.Row{
			{Name: "c1", Text: "done", State: progress.Done}, {Name: "c2", Text: "starting kube-apiserver", State: progress.Troubled},
			{Name: "workers", Text: "2 of 2 healthy"},
		},
	}
	for _, test := range []struct {
		env           func(string) string
		width, height int
		want          string
	}{
		{env("NO_COLOR=1", "LANG=en_GB.UTF-8"), 80, 24, `Operation 2: change apiServer.extraArgs (1m5s)
  phase: hosts
  ✓ c1       done
  ! c2       starting kube-apiserver
  · workers  2 of 2 healthy
  ! kube-apiserver on c2: connection refused`},
		{env("NO_COLOR=1", "LC_ALL=C", "LANG=C.utf8"), 30, 24, `Operation 2: change ... (1m5s)
  phase: hosts
  + c1       done
  ! c2       starting kube-...
  . workers  2 of 2 healthy
  ! kube-apiserver on c2:
    connection refused`},
		{env(), 80, 3, "Operation 2: change apiServer.extraArgs (1m5s)\n  \x1b[33m!\x1b[0m c2       starting kube-apiserver\n" +
			"\x1b[33m  ! kube-apiserver on c2: connection refused\x1b[0m"},
	} {
		if got := strings.Join(styleOf(test.env).layout(frame, 65500*time.Millisecond, test.width, test.height), "\n"); got != test.want {
			t.Errorf("at %dx%d got\n%s\nwant\n%s", test.width, test.height, got, test.want)
		}
	}
}

func TestAnyTextFitsAnyTerminalAndSteersNone(t *testing.T) {
	text := rapid.StringOf(rapid.OneOf(rapid.Rune(), rapid.SampledFrom([]rune("ab \x1b\r\n\t\u009b\u202e漢é"))))
	rapid.Check(t, func(t *rapid.T) {
		draw := func() string { return text.Draw(t, "text") }
		frame := progress.Frame{Title: draw(), Phase: draw(), Waiting: draw(), Causes: []string{draw()}}
		for state := range progress.Troubled + 1 {
			frame.Rows = append(frame.Rows, progress.Row{Name: draw(), Text: draw(), State: state})
		}
		width, height := rapid.IntRange(0, 50).Draw(t, "width"), rapid.IntRange(0, 15).Draw(t, "height")
		lines := styleOf(env("NO_COLOR=1", rapid.SampledFrom([]string{"", "LANG=C.UTF-8"}).Draw(t, "locale"))).layout(frame, 0, width, height)
		for _, line := range lines {
			if len(lines) > height || cells(line) > width || strings.ContainsFunc(line, describe.Steers) || strings.ContainsAny(line, "\n\t") {
				t.Fatalf("%q", lines)
			}
		}
	})
}
