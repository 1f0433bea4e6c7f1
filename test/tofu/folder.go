package tofu

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// patience bounds one run, unless the Options have another limit. Only a failing test spends it.
const patience = 3 * time.Minute

// Machine is where tofu runs. A *lab.Host is one.
type Machine interface {
	Command(ctx context.Context, name string, args ...string) *exec.Cmd
	// Path returns where a path of the machine can be read and written from the test.
	Path(string) string
}

type local struct{}

func (local) Path(path string) string { return path }

func (local) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	// The provider is a child, and would outlive a tofu that was killed alone.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.Env = []string{}
	return cmd
}

// Options say where a Folder is. Its paths are those of the Machine.
type Options struct {
	// Kit is a directory that Install has filled.
	Kit string
	// Mirror, if set, replaces the kit's.
	Mirror string
	// Dir is the working directory. It is created, and by default it is a temporary one of the test.
	Dir string
	// On is this machine by default.
	On Machine
	// Timeout bounds each run.
	Timeout time.Duration
}

// Folder is a working directory with its state.
type Folder struct {
	Options
	// Env is added to the environment of each run.
	Env []string
}

// New returns a Folder that has no configuration yet, unless Dir had one.
func New(t testing.TB, options Options) *Folder {
	t.Helper()
	f := &Folder{Options: options}
	if f.On == nil {
		f.On = local{}
	}
	if f.Dir == "" {
		f.Dir = t.TempDir()
	}
	mirror := cmp.Or(f.Mirror, filepath.Join(f.Kit, "mirror"))
	f.Write(t, ".home/tofurc", fmt.Sprintf("provider_installation {\n  filesystem_mirror {\n    path = %q\n  }\n}\n", mirror))
	return f
}

// Path returns where the test finds a file of the folder.
func (f *Folder) Path(name string) string { return f.On.Path(filepath.Join(f.Dir, name)) }

// Write writes a file of the folder.
func (f *Folder) Write(t testing.TB, name, content string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(f.Path(name)), 0o700))
	check(t, os.WriteFile(f.Path(name), []byte(content), 0o600))
}

// Configure makes main.tf the Requirement followed by text, and runs init the first time.
func (f *Folder) Configure(t testing.TB, text string) {
	t.Helper()
	f.Write(t, "main.tf", Requirement+text)
	if _, err := os.Stat(f.Path(".terraform.lock.hcl")); err != nil {
		f.Init().OK(t)
	}
}

// Run runs any command of tofu to its end. It has no terminal.
func (f *Folder) Run(args ...string) Result {
	ctx, cancel := context.WithTimeout(context.Background(), cmp.Or(f.Timeout, patience))
	defer cancel()
	var stdout, stderr bytes.Buffer
	home := filepath.Join(f.Dir, ".home")
	cmd := f.On.Command(ctx, filepath.Join(f.Kit, "tofu"), append([]string{"-chdir=" + f.Dir}, args...)...)
	cmd.Env = slices.Concat(cmd.Env, []string{
		"HOME=" + home, "TF_CLI_CONFIG_FILE=" + filepath.Join(home, "tofurc"), "TF_IN_AUTOMATION=1", "TF_INPUT=0", "TF_CLI_ARGS=-no-color",
	}, f.Env)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	status := cmd.ProcessState.ExitCode()
	if status < 0 || ctx.Err() != nil {
		status = -1
		fmt.Fprintf(&stderr, "\n(%v; deadline: %v)", err, ctx.Err())
	}
	return Result{Command: "tofu " + strings.Join(args, " "), Stdout: stdout.String(), Stderr: stderr.String(), Status: status}
}

// Init installs the provider and the modules.
func (f *Folder) Init(args ...string) Result { return f.Run(append([]string{"init"}, args...)...) }

// Apply plans and applies. With PlanFile as its argument, it applies the last Plan.
func (f *Folder) Apply(args ...string) Result {
	return f.Run(append([]string{"apply", "-auto-approve"}, args...)...)
}

// Destroy destroys everything, or what a -target names.
func (f *Folder) Destroy(args ...string) Result {
	return f.Run(append([]string{"destroy", "-auto-approve"}, args...)...)
}

// Import takes an object into the state.
func (f *Folder) Import(address, id string) Result { return f.Run("import", address, id) }

// Output returns an output that is a string, a number or a bool, even a sensitive one.
func (f *Folder) Output(t testing.TB, name string) string {
	t.Helper()
	return f.Run("output", "-raw", name).OK(t).Stdout
}

// Outputs decodes the outputs, as one JSON object of their values, into a struct. It reads the state file and runs nothing.
func (f *Folder) Outputs(t testing.TB, into any) {
	t.Helper()
	var state struct {
		Outputs map[string]struct{ Value json.RawMessage }
	}
	check(t, json.Unmarshal([]byte(f.State(t)), &state))
	values := map[string]json.RawMessage{}
	for name, output := range state.Outputs {
		values[name] = output.Value
	}
	object, err := json.Marshal(values)
	check(t, err)
	check(t, json.Unmarshal(object, into))
}

// State returns the text of the state file.
func (f *Folder) State(t testing.TB) string {
	t.Helper()
	state, err := os.ReadFile(f.Path("terraform.tfstate"))
	check(t, err)
	return string(state)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
