// Package userdata writes what a machine reads at its first boot to put itself into a cluster with nobody logging in:
// it sets up containerd, installs Eyewall, and runs init or join until that has worked.
//
// The same Options always give the same bytes. No text in them can become a command, and a host gets no secret but its own.
package userdata

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/secrets"
)

// Format is the program that reads the user data.
type Format string

// The formats.
const (
	// CloudInit is a cloud-config for Debian or Ubuntu.
	CloudInit Format = "cloud-init"
	// Ignition is Ignition's JSON, of version 3.3.0, for Flatcar.
	Ignition Format = "ignition"
)

// Role is what a host is in its cluster.
type Role string

// The roles.
const (
	Controller Role = "controller"
	Worker     Role = "worker"
)

// DefaultMaxSize is EC2's limit.
const DefaultMaxSize = 16 << 10

// Options describe one host. The first controller has Secrets, and every other host a Token.
type Options struct {
	// Format is empty for CloudInit.
	Format Format
	Role   Role
	// Cluster gives every host its sandbox image. The first controller gets all of it but the addons, which would not fit:
	// apply the whole once the cluster answers.
	Cluster *config.Cluster
	// Secrets make this the controller that creates the cluster.
	Secrets *secrets.Secrets
	// Token must be one for Role. It decides the pool.
	Token *identity.JoinToken
	// Servers are controllers, each HOST or HOST:PORT. A host with a Token joins through them. The first controller
	// creates no cluster if one of them holds one, as they do when it has been replaced.
	Servers []string
	// Hostname names the host and its node. Empty keeps the name that the machine is given.
	Hostname string
	// Address is an IP, a CIDR that picks one, or IPv4,IPv6. Empty means the source address of the default route.
	Address string
	// LeaveOnShutdown has a worker drain and leave when it is powered off.
	LeaveOnShutdown bool
	// Package is a release's .deb for CloudInit, and its archive for Ignition.
	Package Download
	// CNIPlugins is the archive of the CNI project's plugins. Only Ignition takes it, since Debian has a package of them.
	CNIPlugins Download
	// MaxSize is in bytes. Zero means DefaultMaxSize.
	MaxSize int
}

// Download is a file that the host fetches and checks.
type Download struct {
	// URL is http or https. For CloudInit it may be file, for a package in the machine's image.
	URL string
	// SHA256 is in hex.
	SHA256 string
}

// An OptionError says what is wrong with one field of Options. It repeats no secret and no URL.
type OptionError struct {
	// Field is such as "Servers" or "Package.URL".
	Field string
	// Problem reads on from the field's name, and says what to do.
	Problem string
}

func (e *OptionError) Error() string { return e.Field + " " + e.Problem }

// Make returns the user data, which holds the host's secret. Each mistake in o is an *OptionError, and they are joined.
func Make(o Options) ([]byte, error) {
	h, mistakes := newHost(o)
	if len(mistakes) > 0 {
		return nil, errors.Join(mistakes...)
	}
	write := h.cloudInit
	if h.Format == Ignition {
		write = h.ignition
	}
	data, err := write()
	if err != nil {
		return nil, fmt.Errorf("encode the user data: %w", err)
	}
	if len(data) > h.MaxSize {
		fix := "raise it if the platform takes more"
		if h.Secrets != nil {
			fix += ", or give this host a cluster file without its largest static pods and extra files, and apply those afterwards"
		}
		return nil, &OptionError{"MaxSize", fmt.Sprintf("is %d bytes, and the user data has %d; %s", h.MaxSize, len(data), fix)}
	}
	return data, nil
}

// Compress returns data in gzip, with no time in the header. cloud-init reads user data in that form too.
func Compress(data []byte) []byte {
	// The level is valid, and a buffer takes every write.
	var b bytes.Buffer
	w, _ := gzip.NewWriterLevel(&b, gzip.BestCompression)
	_, _ = w.Write(data)
	_ = w.Close()
	return b.Bytes()
}
