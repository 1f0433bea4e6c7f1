//go:build lab

package install

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/expect"
)

// userData is what a user puts into an example.
type userData struct{ server, clusterFile, secrets, token string }

// A provisioner does for an example what Ignition or cloud-init would do at the host's first boot.
type provisioner func(t *testing.T, n *cluster.Node, example string, data userData)

func fillIn(t *testing.T, path string, data userData, capitals ...string) string {
	replacer := strings.NewReplacer(append(capitals, "OTHER_SERVERS", "", "SERVERS", data.server)...)
	return replacer.Replace(expect.File(t, inCheckout(t, path)))
}

func checksum(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func asIgnition(t *testing.T, n *cluster.Node, example string, data userData) {
	var config struct {
		Variant, Version string
		Storage          struct {
			Files []struct {
				Path      string
				Mode      int
				Overwrite bool
				Contents  struct{ Source, Local, Inline string }
			}
		}
		Systemd struct {
			Units []struct {
				Name, Contents string
				Enabled, Mask  bool
				Dropins        []struct{ Name, Contents string }
			}
		}
	}
	archive := released(t, "*_linux_"+runtime.GOARCH+".tar.gz")
	text := fillIn(t, "deploy/butane/"+example, data, "ARCHIVE_SHA256", checksum(archive))
	cluster.Check(t, yaml.UnmarshalStrict([]byte(text), &config))
	sources := map[string]string{
		"https://ARCHIVE_HOST/ARCHIVE_PATH": archive,
		"https://CNI_PLUGINS_HOST/CNI_PLUGINS_PATH": n.Must(t, "tar", "-C", "/opt/cni/bin", "--remove-files", "-cz",
			"bridge", "host-local", "loopback", "portmap"),
		"cluster.yaml":         data.clusterFile,
		"secrets/secrets.yaml": data.secrets,
		"worker.token":         data.token,
	}
	// The lab's runtime needs the lab's settings, so the file and the drop-in for containerd are left out.
	for _, file := range config.Storage.Files {
		if strings.HasPrefix(file.Path, "/etc/containerd/") {
			continue
		}
		n.WriteFile(t, file.Path, file.Contents.Inline+sources[file.Contents.Source+file.Contents.Local])
	}
	for _, unit := range config.Systemd.Units {
		if unit.Mask {
			n.Must(t, "systemctl", "mask", unit.Name)
		}
		if unit.Contents == "" {
			continue
		}
		n.WriteFile(t, "/etc/systemd/system/"+unit.Name, unit.Contents)
		if unit.Enabled {
			n.Must(t, "systemctl", "enable", unit.Name)
		}
	}
	// For the test's own commands.
	shell(t, n, "ln -s /opt/eyewall/bin/ctl /usr/local/bin")
	n.PowerCycle(t)
}

func asCloudInit(t *testing.T, n *cluster.Node, example string, data userData) {
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	cluster.Check(t, n.CloudInit(t.Context(), fillIn(t, "deploy/cloud-init/"+example, data,
		"DEB_URL", "file:///root/eyewall.deb", "DEB_SHA256", checksum(providePackage(t, n)),
		"CLUSTER_FILE_BASE64", encode(data.clusterFile), "SECRETS_FILE_BASE64", encode(data.secrets), "WORKER_TOKEN", data.token)))
}
