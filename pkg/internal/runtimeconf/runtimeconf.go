// Package runtimeconf reads the settings of the container runtime that runs, and words a change to one
// for that runtime, its version and the version of its file. It changes nothing.
package runtimeconf

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/version"
)

// The runtimes, by the names that they give themselves.
const (
	Containerd = "containerd"
	CRIO       = "cri-o"
)

// Settings are those of a runtime that a node depends on.
type Settings struct {
	Runtime, Version string
	// Unread says why the rest is not known, or is nil.
	Unread error
	// Edited means that the rest was read from a file which has changed since the runtime started.
	Edited bool

	SandboxImage string
	// CgroupDriver is systemd or cgroupfs.
	CgroupDriver string
	CNIConfigDir string
	PluginDirs   []string
	// RegistriesGap says why the runtime would not read the files that nodelet writes for registries, or is empty.
	RegistriesGap string

	// file is containerd's, and fileVersion the version that it states: 1 if none, and 0 if there is no file.
	file        string
	fileVersion int
	// handler is containerd's default runtime.
	handler string
	// conflicting names tables of containerd's beside which it refuses a config_path.
	conflicting []string
}

// Read returns the settings of the runtime at a socket, given its name and version and, for containerd,
// the "config" of its verbose status.
func Read(ctx context.Context, socket, runtime, release string, status []byte) Settings {
	s := Settings{Runtime: runtime, Version: release}
	switch runtime {
	case Containerd:
		s.Unread = s.readContainerd(ctx, socket, status)
	case CRIO:
		s.Unread = s.readCRIO(ctx, socket)
	default:
		s.Unread = fmt.Errorf("%s is neither containerd nor CRI-O", runtime)
		s.RegistriesGap = "nodelet writes them only for containerd and CRI-O"
	}
	return s
}

// AtLeast takes a version that cannot be read for a new one.
func (s Settings) AtLeast(major, minor uint) bool {
	// Debian's is like 1.6.20~ds1.
	release, _, _ := strings.Cut(s.Version, "~")
	parsed, err := version.ParseGeneric(release)
	return err != nil || parsed.AtLeast(version.MajorMinor(major, minor))
}

// Process returns the ID of the process that listens on a socket.
func Process(ctx context.Context, socket string) (int, error) {
	conn, err := (&net.Dialer{}).DialContext(ctx, "unix", socket)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	raw, err := conn.(*net.UnixConn).SyscallConn()
	if err != nil {
		return 0, err
	}
	var peer *unix.Ucred
	var peerErr error
	err = raw.Control(func(fd uintptr) { peer, peerErr = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err := errors.Join(err, peerErr); err != nil {
		return 0, err
	}
	if peer.Pid == 0 {
		return 0, errors.New("its process is not visible from here")
	}
	return int(peer.Pid), nil
}
