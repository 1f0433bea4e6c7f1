//go:build lab

package examples

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	eyewall "github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/secrets"
	"github.com/eyewall-k8s/eyewall/pkg/userdata"
)

// generated returns the SDK's user data for each kind of host.
func generated(t *testing.T, format userdata.Format) map[string][]byte {
	cluster, err := eyewall.Load([]byte("name: prod\nkubernetesVersion: v1.37.2\n"), eyewall.Options{})
	check(t, err)
	set, err := secrets.New(nil, time.Now())
	check(t, err)
	all := map[string][]byte{}
	for name, o := range map[string]userdata.Options{
		// To the YAML of cloud-init, a bare no is false, and 010 a number.
		"first controller": {Role: userdata.Controller, Secrets: set.Secrets, Hostname: "no"},
		"controller":       {Role: userdata.Controller, Token: &set.ControllerToken, Hostname: "010"},
		"worker":           {Role: userdata.Worker, Token: &set.WorkerToken, LeaveOnShutdown: true, Address: "192.0.2.0/24"},
	} {
		o.Format, o.Cluster, o.Servers = format, cluster, []string{"192.0.2.12", "2001:db8::13"}
		o.Package = userdata.Download{URL: "https://files.example/eye%20wall?a='b'&c=$d", SHA256: strings.Repeat("0", 64)}
		if format == userdata.Ignition {
			o.CNIPlugins = o.Package
		}
		all[name], err = userdata.Make(o)
		check(t, err)
		t.Logf("%s: %d bytes, %d in gzip", name, len(all[name]), len(userdata.Compress(all[name])))
	}
	return all
}

// judge runs a command with the path of a file of data as its last argument.
func judge(t *testing.T, data []byte, program string, args ...string) (string, error) {
	path := filepath.Join(t.TempDir(), "user-data")
	check(t, os.WriteFile(path, data, 0o600))
	output, err := exec.CommandContext(t.Context(), program, append(args, path)...).CombinedOutput()
	return string(output), err
}

func TestIgnitionAcceptsTheSDKsUserData(t *testing.T) {
	program := validator(t)
	for name, data := range generated(t, userdata.Ignition) {
		if output, err := judge(t, data, program); err != nil || output != "" {
			t.Errorf("%s: %v\n%s", name, err, output)
		}
		if _, err := judge(t, bytes.Replace(data, []byte("sha256-0"), []byte("sha256-"), 1), program); err == nil {
			t.Errorf("%s: the validator took a hash that is cut short", name)
		}
	}
}

// Debian's cloud-init and the Python modules that it lacks are unpacked and not installed, since it would run at this machine's next boot.
func TestCloudInitAcceptsTheSDKsUserData(t *testing.T) {
	dir := t.TempDir()
	fetch := exec.CommandContext(t.Context(), "sh", "-ec", `
		apt-get download cloud-init $(apt-get --simulate --no-install-recommends install cloud-init | awk '/^Inst python3-/ { print $2 }')
		for deb in *.deb; do dpkg-deb --extract "$deb" .; done`)
	fetch.Dir = dir
	if output, err := fetch.CombinedOutput(); err != nil {
		t.Fatalf("fetch Debian's cloud-init: %v; run apt-get update\n%s", err, output)
	}
	t.Setenv("PYTHONPATH", filepath.Join(dir, "usr/lib/python3/dist-packages"))
	schema := []string{filepath.Join(dir, "usr/bin/cloud-init"), "schema", "--config-file"}
	for name, data := range generated(t, userdata.CloudInit) {
		if output, err := judge(t, data, "/usr/bin/python3", schema...); err != nil || !strings.Contains(output, "Valid") {
			t.Errorf("%s: %v\n%s", name, err, output)
		}
		// Without its jsonschema module, cloud-init takes everything.
		output, err := judge(t, bytes.Replace(data, []byte(`"0600"`), []byte("[]"), 1), "/usr/bin/python3", schema...)
		if err == nil || !strings.Contains(output, "permissions") {
			t.Errorf("%s: cloud-init did not refuse a list of permissions: %v\n%s", name, err, output)
		}
	}
}
