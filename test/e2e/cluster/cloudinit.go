package cluster

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"
)

var configuresContainerd = regexp.MustCompile(`(?s)containerd config default.*?> /etc/containerd/config.toml`)

// CloudInit does with user data what cloud-init would at the first boot of a host under systemd, and refuses a key that it does not know.
// It installs no packages, since the host has the machine's, and leaves containerd with the lab's settings.
func (n *Node) CloudInit(ctx context.Context, userData string) error {
	if !strings.HasPrefix(userData, "#cloud-config\n") {
		return errors.New("the user data does not begin with #cloud-config")
	}
	var config struct {
		PackageUpdate bool `json:"package_update"`
		Packages      []string
		WriteFiles    []cloudFile `json:"write_files"`
		Runcmd        []string
	}
	if err := yaml.UnmarshalStrict([]byte(userData), &config); err != nil {
		return fmt.Errorf("read the user data: %w", err)
	}
	for _, file := range config.WriteFiles {
		if err := file.write(n); err != nil {
			return fmt.Errorf("write %s on %s: %w", file.Path, n.Name, err)
		}
	}
	// A host has none of the machine's /var, and dpkg does not make these.
	if _, err := n.Try(ctx, "mkdir", "-p", "/var/lib/dpkg/info", "/var/lib/dpkg/updates"); err != nil {
		return err
	}
	_, err := n.Try(ctx, "sh", "-c", configuresContainerd.ReplaceAllString(strings.Join(config.Runcmd, "\n"), ""))
	return err
}

type cloudFile struct{ Path, Permissions, Encoding, Content string }

func (f cloudFile) write(n *Node) (err error) {
	mode := uint64(0o644)
	if f.Permissions != "" {
		if mode, err = strconv.ParseUint(f.Permissions, 8, 32); err != nil {
			return err
		}
	}
	content, err := f.decode()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(n.Path(filepath.Dir(f.Path)), 0o755); err != nil {
		return err
	}
	return os.WriteFile(n.Path(f.Path), content, fs.FileMode(mode))
}

func (f cloudFile) decode() ([]byte, error) {
	switch f.Encoding {
	case "":
		return []byte(f.Content), nil
	case "b64":
		return base64.StdEncoding.DecodeString(f.Content)
	case "gz+b64":
		packed, err := base64.StdEncoding.DecodeString(f.Content)
		if err != nil {
			return nil, err
		}
		reader, err := gzip.NewReader(bytes.NewReader(packed))
		if err != nil {
			return nil, err
		}
		return io.ReadAll(reader)
	}
	return nil, fmt.Errorf("the encoding %q is unknown", f.Encoding)
}
