package userdata

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

type cloudConfig struct {
	Hostname      string      `yaml:"hostname,omitempty"`
	PackageUpdate bool        `yaml:"package_update"`
	Packages      []string    `yaml:"packages,flow"`
	WriteFiles    []cloudFile `yaml:"write_files"`
	Runcmd        []string    `yaml:"runcmd"`
}

type cloudFile struct {
	Path        string `yaml:"path"`
	Permissions string `yaml:"permissions,omitempty"`
	Encoding    string `yaml:"encoding,omitempty"`
	Content     string `yaml:"content"`
}

// installScript takes the sandbox image, and the package's quoted URL and SHA-256.
const installScript = `set -e
mkdir -p /etc/containerd /opt/cni/bin && ln -sf /usr/lib/cni/* /opt/cni/bin/
containerd config default | sed -E -e 's/SystemdCgroup = false/SystemdCgroup = true/' \
  -e '/\.registry\]$/,/config_path/ s|config_path = .*|config_path = "/etc/containerd/certs.d"|' \
  -e 's|^( *sandbox(_image)? = ).*|\1"%s"|' > /etc/containerd/config.toml
systemctl restart containerd
curl -fsSL --globoff --retry 20 --retry-all-errors -o /tmp/eyewall.deb %s
echo '%s  /tmp/eyewall.deb' | sha256sum -c
dpkg --force-confold -i /tmp/eyewall.deb
systemctl enable --now eyewall-setup
`

func (h *host) cloudInit() ([]byte, error) {
	c := cloudConfig{
		Hostname: h.Hostname, PackageUpdate: true, Packages: []string{"containerd", "containernetworking-plugins", "curl", "nftables"},
		Runcmd: []string{fmt.Sprintf(installScript, h.sandboxImage, shellQuote(h.Package.URL), h.Package.SHA256)},
	}
	for _, f := range h.files() {
		written := cloudFile{Path: f.path, Content: string(f.content)}
		if f.private {
			written.Permissions = "0600"
		}
		if f.large {
			written.Encoding, written.Content = "gz+b64", base64.StdEncoding.EncodeToString(Compress(f.content))
		}
		c.WriteFiles = append(c.WriteFiles, written)
	}
	c.WriteFiles = append(c.WriteFiles, cloudFile{Path: "/etc/systemd/system/" + setupUnit, Content: h.unit("", "")})

	out := bytes.NewBufferString("#cloud-config\n")
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(c), encoder.Close())
	return out.Bytes(), err
}

func shellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
