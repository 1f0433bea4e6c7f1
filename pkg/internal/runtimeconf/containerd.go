package runtimeconf

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"
	"github.com/prometheus/procfs"

	"github.com/eyewall-k8s/eyewall/pkg/internal/registry"
)

const defaultContainerdFile = "/etc/containerd/config.toml"

// images holds how containerd pulls. containerd 1 reports it in its status, and 2 only in `config dump`.
type images struct {
	SandboxImage string            `json:"sandboxImage" toml:"-"`
	PinnedImages map[string]string `json:"-"            toml:"pinned_images"`
	Registry     struct {
		ConfigPath string `json:"configPath" toml:"config_path"`
		Mirrors    map[string]struct{}
		Configs    map[string]struct{ TLS *struct{} }
	}
	// Each of these keeps containerd 2 from pulling through its transfer service.
	LocalPull     bool `json:"-" toml:"use_local_image_pull"`
	DiscardLayers bool `json:"-" toml:"discard_unpacked_layers"`
}

func (s *Settings) readContainerd(ctx context.Context, socket string, status []byte) error {
	var config struct {
		images
		Containerd struct {
			DefaultRuntimeName string
			Runtimes           map[string]struct{ Options struct{ SystemdCgroup bool } }
		}
		CNI struct {
			BinDir, ConfDir string
			BinDirs         []string
		}
	}
	// Until the file has been seen, it is taken to be of the runtime's own version.
	s.file, s.fileVersion = defaultContainerdFile, s.nativeFileVersion()
	if err := json.Unmarshal(status, &config); err != nil {
		return errors.New("its status has no config")
	}
	s.handler, s.CgroupDriver = config.Containerd.DefaultRuntimeName, "cgroupfs"
	if config.Containerd.Runtimes[s.handler].Options.SystemdCgroup {
		s.CgroupDriver = "systemd"
	}
	if s.CNIConfigDir, s.PluginDirs = config.CNI.ConfDir, config.CNI.BinDirs; len(s.PluginDirs) == 0 {
		s.PluginDirs = []string{config.CNI.BinDir}
	}
	process, edited, err := s.findFile(ctx, socket)
	if s.AtLeast(2, 0) {
		if s.Edited = edited; err != nil {
			return err
		}
		if config.images, err = dump(ctx, process, s.file); err != nil {
			return err
		}
	}
	s.noteImages(config.images)
	return nil
}

func (s *Settings) noteImages(c images) {
	s.SandboxImage = cmp.Or(c.PinnedImages["sandbox"], c.SandboxImage)
	if len(c.Registry.Mirrors) > 0 {
		s.conflicting = append(s.conflicting, "registry.mirrors")
	}
	for _, host := range c.Registry.Configs {
		if host.TLS != nil && !slices.Contains(s.conflicting, "registry.configs.*.tls") {
			s.conflicting = append(s.conflicting, "registry.configs.*.tls")
		}
	}
	// The transfer service takes a list of folders for the name of one.
	takesList := !s.AtLeast(2, 1) || c.LocalPull || c.DiscardLayers || len(c.Registry.Configs) > 0
	switch dirs := filepath.SplitList(c.Registry.ConfigPath); {
	case len(dirs) == 0:
		s.RegistriesGap = "its config_path is not set"
	case filepath.Clean(dirs[0]) != registry.ContainerdDir || len(dirs) > 1 && !takesList:
		s.RegistriesGap = fmt.Sprintf("its config_path is %q", c.Registry.ConfigPath)
	}
}

// findFile learns containerd's file from its command line. It returns the process's folder in /proc, and
// whether the file is newer than the process.
func (s *Settings) findFile(ctx context.Context, socket string) (dir string, edited bool, err error) {
	pid, err := Process(ctx, socket)
	if err != nil {
		return "", false, err
	}
	process, err := procfs.NewProc(pid)
	if err != nil {
		return "", false, err
	}
	args, err := process.CmdLine()
	if err != nil {
		return "", false, err
	}
	// Another program may hold the socket for it, and must not be run in its place.
	if len(args) == 0 || filepath.Base(args[0]) != "containerd" {
		return "", false, fmt.Errorf("its socket belongs to process %d, which is not containerd", pid)
	}
	dir = fmt.Sprintf("/proc/%d", pid)
	if s.file = cmp.Or(configFlag(args[1:]), s.file); !filepath.IsAbs(s.file) {
		cwd, _ := process.Cwd()
		s.file = filepath.Join(cwd, s.file)
	}
	data, err := os.ReadFile(s.file)
	if errors.Is(err, fs.ErrNotExist) {
		s.fileVersion = 0
		return dir, false, nil
	}
	var file struct{ Version int }
	if err != nil || toml.Unmarshal(data, &file) != nil {
		// A decoder's error could quote a password.
		return "", false, fmt.Errorf("%s cannot be read as TOML", s.file)
	}
	s.fileVersion = max(file.Version, 1)
	return dir, startedBefore(process, s.file), nil
}

func configFlag(args []string) (file string) {
	for i, arg := range args {
		switch name, value, joined := strings.Cut(arg, "="); {
		case !slices.Contains([]string{"-c", "--c", "-config", "--config"}, name):
		case joined:
			file = value
		case i+1 < len(args):
			file = args[i+1]
		}
	}
	return file
}

func startedBefore(process procfs.Proc, file string) bool {
	info, infoErr := os.Stat(file)
	stat, statErr := process.Stat()
	if infoErr != nil || statErr != nil {
		return false
	}
	// The kernel rounds the time of its boot down to a second.
	started, err := stat.StartTime()
	return err == nil && info.ModTime().After(time.UnixMilli(int64(started*1000)).Add(2*time.Second))
}

// dump has the program that runs merge its defaults, its file and the file's imports.
func dump(ctx context.Context, process, file string) (images, error) {
	var config struct {
		Plugins struct {
			Images images `toml:"io.containerd.cri.v1.images"`
		}
	}
	output, err := exec.CommandContext(ctx, process+"/exe", "--config", file, "config", "dump").Output()
	if err != nil {
		return images{}, fmt.Errorf("`containerd config dump`: %w", cmp.Or(ctx.Err(), err))
	}
	if toml.Unmarshal(output, &config) != nil {
		return images{}, errors.New("`containerd config dump` printed something unexpected")
	}
	return config.Plugins.Images, nil
}

func (s Settings) nativeFileVersion() int {
	if s.AtLeast(2, 0) {
		return 3
	}
	return 2
}
