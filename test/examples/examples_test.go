//go:build lab

package examples

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/tools"
)

const sandboxImage = "registry.example/pause:3.10"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// examples returns each Butane example by its name, with the words in capitals replaced.
func examples(t *testing.T) map[string]string {
	checkout, err := tools.Checkout()
	check(t, err)
	paths, err := filepath.Glob(filepath.Join(checkout, "deploy/butane/*.yaml"))
	if len(paths) == 0 {
		t.Fatalf("found no example: %v", err)
	}
	capitals := strings.NewReplacer(
		"ARCHIVE_HOST/ARCHIVE_PATH", "files.example/eyewall.tar.gz", "ARCHIVE_SHA256", strings.Repeat("0", 64),
		"CNI_PLUGINS_HOST/CNI_PLUGINS_PATH", "files.example/cni.tgz", "SANDBOX_IMAGE", sandboxImage,
		"OTHER_SERVERS", "192.0.2.12,192.0.2.13", "SERVERS", "192.0.2.11")
	texts := map[string]string{}
	for _, path := range paths {
		texts[filepath.Base(path)] = capitals.Replace(expect.File(t, path))
	}
	return texts
}

func locals() map[string]string {
	return map[string]string{"cluster.yaml": "kind: Cluster\n", "secrets/secrets.yaml": "kind: Secrets\n", "worker.token": "ew1.x.y\n"}
}

// validator returns the path of ignition-validate. It unpacks Debian's package and does not install
// it, since that would add Ignition to this machine's initramfs.
func validator(t *testing.T) string {
	if path, err := exec.LookPath("ignition-validate"); err == nil {
		return path
	}
	dir := t.TempDir()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", "apt-get download ignition; dpkg-deb --extract ignition_*.deb .")
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("fetch Debian's ignition: %v; run apt-get update, or put ignition-validate on PATH\n%s", err, output)
	}
	return filepath.Join(dir, "usr/bin/ignition-validate")
}

func TestIgnitionAcceptsTheButaneExamples(t *testing.T) {
	program := validator(t)
	validate := func(t *testing.T, text string) (string, error) {
		translated, err := translate(text, locals())
		check(t, err)
		path := filepath.Join(t.TempDir(), "config.ign")
		check(t, os.WriteFile(path, translated, 0o600))
		output, err := exec.CommandContext(t.Context(), program, path).CombinedOutput()
		return string(output), err
	}
	for name, text := range examples(t) {
		t.Run(name, func(t *testing.T) {
			// A warning leaves the exit status at 0.
			if output, err := validate(t, text); err != nil || output != "" {
				t.Errorf("%v\n%s", err, output)
			}
			for _, fault := range []struct{ right, wrong, says string }{
				{"path: /opt/cni", "path: opt/cni", "not absolute"},
				{"path: /opt/cni/plugins.tar.gz", "path: /opt/eyewall/release.tar.gz", "duplicate"},
				{"https://", "gopher://", "scheme"},
				{"mode: 0600", "mode: 60000", "mode"},
				{"eyewall-setup.service", "eyewall-setup", "extension"},
				{"[Install]", "[Install", "unit content"},
			} {
				if output, err := validate(t, strings.Replace(text, fault.right, fault.wrong, 1)); err == nil || !strings.Contains(output, fault.says) {
					t.Errorf("with %q, want a refusal that says %q, got %v\n%s", fault.wrong, fault.says, err, output)
				}
			}
		})
	}
}

func TestTheTranslationRefusesWhatItDoesNotKnow(t *testing.T) {
	text := examples(t)["controller.yaml"]
	for right, wrong := range map[string]string{
		"storage:":            "passwd: {}\nstorage:",
		"systemd:":            "ignition: {version: 3.3.0}\nsystemd:",
		"mask:":               "Mask:",
		"mode: 0600":          `mode: "0600"`,
		"version: 1.0.0":      "version: 1.1.0",
		"local: cluster.yaml": "local: absent.yaml",
		"inline: |":           "source: https://files.example/x\n        inline: |",
	} {
		if _, err := translate(strings.Replace(text, right, wrong, 1), locals()); err == nil {
			t.Errorf("it took %q", wrong)
		}
	}
}

func TestFlatcarDoesNotRebootAtWill(t *testing.T) {
	for name, text := range examples(t) {
		c, err := parse(text)
		check(t, err)
		if !slices.ContainsFunc(c.Systemd.Units, func(u unit) bool { return u.Name == "locksmithd.service" && u.Mask != nil && *u.Mask }) {
			t.Errorf("%s does not mask locksmithd", name)
		}
	}
}

func TestContainerdReadsTheExamplesSettings(t *testing.T) {
	bin, err := tools.Containerd(t.Context())
	check(t, err)
	for name, text := range examples(t) {
		c, err := parse(text)
		check(t, err)
		i := slices.IndexFunc(c.Storage.Files, func(f file) bool { return f.Path == "/etc/containerd/config.toml" })
		if i < 0 {
			t.Fatalf("%s does not configure containerd", name)
		}
		path := filepath.Join(t.TempDir(), "config.toml")
		check(t, os.WriteFile(path, []byte(c.Storage.Files[i].Contents.Inline), 0o600))
		output, err := exec.CommandContext(t.Context(), filepath.Join(bin, "containerd"), "--config", path, "config", "dump").CombinedOutput()
		check(t, err)
		for _, setting := range []string{"SystemdCgroup = true", "sandbox = '" + sandboxImage + "'", "config_path = '/etc/containerd/certs.d'"} {
			if !strings.Contains(string(output), setting) {
				t.Errorf("with %s, containerd lacks %s", name, setting)
			}
		}
	}
}
