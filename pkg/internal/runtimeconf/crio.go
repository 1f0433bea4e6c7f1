package runtimeconf

import (
	"context"
	"fmt"
	"net"
	"net/http"

	"github.com/pelletier/go-toml/v2"

	"github.com/eyewall-k8s/eyewall/pkg/internal/registry"
)

// readCRIO asks as `crio status config` does, over HTTP on the same socket.
func (s *Settings) readCRIO(ctx context.Context, socket string) error {
	client := &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return (&net.Dialer{}).DialContext(ctx, "unix", socket)
		},
	}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://crio/config", nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("asked for its config, it answers %s", response.Status)
	}
	var config struct {
		Crio struct {
			Runtime struct {
				CgroupManager string `toml:"cgroup_manager"`
			}
			Image struct {
				PauseImage     string `toml:"pause_image"`
				GlobalAuthFile string `toml:"global_auth_file"`
				AutoReload     bool   `toml:"auto_reload_registries"`
			}
			Network struct {
				NetworkDir string   `toml:"network_dir"`
				PluginDirs []string `toml:"plugin_dirs"`
			}
		}
	}
	if err := toml.NewDecoder(response.Body).Decode(&config); err != nil {
		return fmt.Errorf("decode its config: %w", err)
	}
	c := config.Crio
	s.SandboxImage, s.CgroupDriver = c.Image.PauseImage, c.Runtime.CgroupManager
	s.CNIConfigDir, s.PluginDirs = c.Network.NetworkDir, c.Network.PluginDirs
	switch {
	case c.Image.GlobalAuthFile != registry.CRIOAuthFile:
		s.RegistriesGap = fmt.Sprintf("its global_auth_file is %q", c.Image.GlobalAuthFile)
	case !c.Image.AutoReload:
		s.RegistriesGap = "its auto_reload_registries is off"
	}
	return nil
}
