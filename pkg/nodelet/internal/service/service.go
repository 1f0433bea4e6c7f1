// Package service reads the logs of the processes that the host's init system runs.
package service

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/host/logs"
)

const (
	// timeout is within the time for which the leader waits.
	timeout = 8 * time.Second
	// maxLines is more than logs.Window holds of a journal's.
	maxLines = 8192
)

// Service says where a process logs.
type Service struct {
	// Units are its names under systemd, and Files where other init systems put its output.
	Units, Files []string
}

// Runtime is containerd or CRI-O.
func Runtime() Service {
	return Service{
		Units: []string{"containerd.service", "crio.service"},
		Files: []string{"/var/log/containerd.log", "/var/log/containerd/containerd.log", "/var/log/crio/crio.log"},
	}
}

// ControlPlane is controlplane-d.
func ControlPlane() Service {
	return Service{Units: []string{"eyewall-controlplane.service"}, Files: []string{"/var/log/controlplane-d.log"}}
}

// Log returns the end of the journal's entries, or else of the first file that exists.
func (s Service) Log(root string, lines uint32) ([]string, error) {
	found, journalErr := s.journal(root, lines)
	if len(found) > 0 {
		return found, nil
	}
	for _, path := range s.Files {
		if found, err := tail(filepath.Join(root, path)); !errors.Is(err, os.ErrNotExist) {
			return found, err
		}
	}
	if journalErr == nil {
		journalErr = fmt.Errorf("the journal has nothing of %s", strings.Join(s.Units, " or "))
	}
	return nil, fmt.Errorf("found no log: %w, and there is no %s; look where this host's init system puts it", journalErr,
		strings.Join(s.Files, " or "))
}

func (s Service) journal(root string, lines uint32) ([]string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	args := []string{"--quiet", "--no-pager", "--no-hostname", "--output=short-iso", fmt.Sprint("--lines=", min(lines, maxLines))}
	if filepath.Join(root, "/") != "/" {
		args = append(args, "--root="+root)
	}
	for _, unit := range s.Units {
		args = append(args, "--unit="+unit)
	}
	cmd, recent := exec.CommandContext(ctx, "journalctl", args...), &logs.Recent{}
	cmd.Stdout = recent
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("the journal cannot be read (%w)", err)
	}
	return recent.Lines(), nil
}

func tail(path string) ([]string, error) {
	// Opening a FIFO would hang.
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	recent := &logs.Recent{}
	_, err = io.Copy(recent, io.NewSectionReader(file, max(0, info.Size()-logs.Window), logs.Window))
	return recent.Lines(), err
}
