package userdata

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
)

type ignitionConfig struct {
	Ignition struct {
		Version string `json:"version"`
	} `json:"ignition"`
	Storage struct {
		Files []ignitionFile `json:"files"`
	} `json:"storage"`
	Systemd struct {
		Units []ignitionUnit `json:"units"`
	} `json:"systemd"`
}

type ignitionFile struct {
	Path      string   `json:"path"`
	Mode      int      `json:"mode,omitempty"`
	Overwrite bool     `json:"overwrite,omitempty"`
	Contents  resource `json:"contents"`
}

type resource struct {
	Source       string       `json:"source"`
	Compression  string       `json:"compression,omitempty"`
	Verification verification `json:"verification,omitzero"`
}

type verification struct {
	Hash string `json:"hash"`
}

type ignitionUnit struct {
	Name     string   `json:"name"`
	Enabled  bool     `json:"enabled,omitempty"`
	Mask     bool     `json:"mask,omitempty"`
	Contents string   `json:"contents,omitempty"`
	Dropins  []dropin `json:"dropins,omitempty"`
}

type dropin struct {
	Name     string `json:"name"`
	Contents string `json:"contents"`
}

// containerdConfig takes the sandbox image.
const containerdConfig = `version = 2
oom_score = -999
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "%s"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
SystemdCgroup = true
[plugins."io.containerd.grpc.v1.cri".registry]
config_path = "/etc/containerd/certs.d"
`

const containerdDropin = `[Service]
ExecStart=
ExecStart=/usr/bin/containerd --config /etc/containerd/config.toml
`

// unpack takes the archive's SHA-256. Flatcar's /usr is read-only, so the programs go to /opt.
const unpack = `TimeoutStartSec=infinity
ExecStartPre=/usr/bin/sh -c 'echo "%s  /opt/eyewall/release.tar.gz" | sha256sum -c'
ExecStartPre=/usr/bin/mkdir -p /opt/eyewall/bin /opt/cni/bin
ExecStartPre=/usr/bin/tar -C /opt/cni/bin -xzf /opt/cni/plugins.tar.gz
ExecStartPre=/usr/bin/tar -C /opt/eyewall/bin --strip-components=1 -xzf /opt/eyewall/release.tar.gz
ExecStartPre=/usr/bin/sh -c 'cd /opt/eyewall/bin/systemd && sed -i s,/usr/bin/,/opt/eyewall/bin/, *.service && cp -R * /etc/systemd/system'
`

func (h *host) ignition() ([]byte, error) {
	files := []ignitionFile{
		{Path: "/opt/eyewall/release.tar.gz", Contents: fetched(h.Package)},
		{Path: "/opt/cni/plugins.tar.gz", Contents: fetched(h.CNIPlugins)},
		{Path: "/etc/containerd/config.toml", Overwrite: true, Contents: inline(fmt.Appendf(nil, containerdConfig, h.sandboxImage))},
	}
	if h.Hostname != "" {
		files = append(files, ignitionFile{Path: "/etc/hostname", Overwrite: true, Contents: inline([]byte(h.Hostname + "\n"))})
	}
	for _, f := range h.files() {
		written := ignitionFile{Path: f.path, Contents: inline(f.content)}
		if f.private {
			written.Mode = 0o600
		}
		if f.large {
			written.Contents = inline(Compress(f.content))
			written.Contents.Compression = "gzip"
		}
		files = append(files, written)
	}

	var c ignitionConfig
	c.Ignition.Version, c.Storage.Files = "3.3.0", files
	c.Systemd.Units = []ignitionUnit{
		// It would reboot all the hosts soon after each update of Flatcar.
		{Name: "locksmithd.service", Mask: true},
		{Name: "containerd.service", Enabled: true, Dropins: []dropin{{"10-config.conf", containerdDropin}}},
		{Name: setupUnit, Enabled: true, Contents: h.unit("/opt/eyewall/bin/", fmt.Sprintf(unpack, h.Package.SHA256))},
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(c)
	return out.Bytes(), err
}

func fetched(d Download) resource {
	return resource{Source: d.URL, Verification: verification{"sha256-" + d.SHA256}}
}

func inline(content []byte) resource {
	return resource{Source: "data:;base64," + base64.StdEncoding.EncodeToString(content)}
}
