package userdata

import (
	"fmt"
	"strings"
)

const (
	clusterPath = "/etc/eyewall/cluster.yaml"
	setupUnit   = "eyewall-setup.service"
)

// file is one that both formats write.
type file struct {
	path    string
	content []byte
	private bool
	// large says that it is worth compressing.
	large bool
}

// secretPath is the file that the setup needs, and removes once it has worked.
func (h *host) secretPath() string {
	if h.Secrets != nil {
		return "/etc/eyewall/secrets.yaml"
	}
	return "/etc/eyewall/" + string(h.Role) + ".token"
}

func (h *host) files() []file {
	if h.Secrets != nil {
		return []file{
			{path: clusterPath, content: h.clusterFile, private: true, large: true},
			{path: h.secretPath(), content: h.Secrets.Marshal(), private: true},
		}
	}
	files := []file{{path: h.secretPath(), content: []byte(h.Token.Reveal()), private: true}}
	if h.LeaveOnShutdown {
		files = append(files, file{path: "/etc/default/eyewall", content: []byte("NODELET_FLAGS=--leave-on-shutdown\n")})
	}
	return files
}

// unit returns the text of setupUnit. bin is put before the programs' names, and more are further lines for [Service].
func (h *host) unit(bin, more string) string {
	flags := flag("server", strings.Join(h.Servers, ","))
	if h.Hostname != "" {
		flags += " " + flag("name", h.Hostname)
	}
	if h.Address != "" {
		flags += " " + flag("address", h.Address)
	}
	program, daemons := "nodelet", "eyewall-nodelet"
	if h.Role == Controller {
		program, daemons = "controlplane-d", "eyewall-controlplane eyewall-nodelet"
	}
	command := fmt.Sprintf("join --keep-trying %s --token-file %s", flags, h.secretPath())
	if h.Secrets != nil {
		command = fmt.Sprintf("init --keep-trying --if-absent %s \\\n    -f %s --secrets-file %s", flags, clusterPath, h.secretPath())
	}
	return fmt.Sprintf(`[Unit]
Description=Put this host into its Eyewall cluster
Wants=network-online.target containerd.service
After=network-online.target containerd.service
# The last step removes this file. Until then, every boot tries again.
ConditionPathExists=%[1]s
[Service]
Type=exec
%[2]sExecStart=/bin/sh -ec '\
  %[3]s %[4]s; \
  systemctl enable --now %[5]s; \
  rm %[1]s'
[Install]
WantedBy=multi-user.target
`, h.secretPath(), more, bin+program, command, daemons)
}

// flag takes a checked value. The brackets of an IPv6 address are all in it that a shell or systemd would read.
func flag(name, value string) string {
	if strings.Contains(value, "[") {
		value = `"` + value + `"`
	}
	return "--" + name + "=" + value
}
