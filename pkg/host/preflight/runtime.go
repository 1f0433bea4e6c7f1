package preflight

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/host/cri"
	"github.com/eyewall-k8s/eyewall/pkg/host/kubelet"
	"github.com/eyewall-k8s/eyewall/pkg/internal/runtimeconf"
)

// runtimeSettings is zero if no runtime answers.
type runtimeSettings struct {
	runtimeconf.Settings
	hasSandbox bool
}

// runtime also returns how it is set up.
func (h host) runtime(ctx context.Context) (Result, runtimeSettings) {
	const fix = "check the runtime's log, and --cri-socket"
	r, err := cri.Dial(ctx, h.Root, h.CRISocket)
	if err != nil {
		return failureOf(err, fix), runtimeSettings{}
	}
	defer r.Close()
	var s runtimeSettings
	if s.Settings, err = r.Settings(ctx); err != nil {
		return failureOf(err, fix), runtimeSettings{}
	}
	// This is what the kubelet will be told.
	if driver := r.CgroupDriver(ctx); driver != "" {
		s.CgroupDriver = driver
	}
	if h.SandboxImage != "" && s.SandboxImage != "" {
		s.hasSandbox, _ = r.HasImage(ctx, s.SandboxImage)
	}
	detail := s.Runtime + " " + s.Version + " at " + r.Endpoint()
	if s.Edited {
		return warning(detail+", whose config has changed since it started, so it may not run as the checks below say", s.Restart()), s
	}
	return ok(detail), s
}

// unread is the result for a setting that the runtime did not give.
func (s runtimeSettings) unread() Result {
	if s.Unread != nil {
		return ok("not checked: " + s.Unread.Error())
	}
	return ok("not checked: no runtime has said")
}

func (h host) cgroupDriver(s runtimeSettings) Result {
	switch own := kubelet.Inspect(h.Root).CgroupDriver; {
	case s.CgroupDriver == "":
		return s.unread()
	case s.CgroupDriver == own:
		return ok(own + ", which the kubelet will use too")
	case own == "systemd":
		return warning("the runtime uses cgroupfs beside systemd, and two managers of cgroups can make a loaded host unstable",
			"before any pod runs, "+s.SetCgroupDriver(own))
	default:
		return failure("the runtime asks systemd for cgroups, and this host does not run systemd", s.SetCgroupDriver(own))
	}
}

func (h host) cniConfigDir(s runtimeSettings) Result {
	if s.CNIConfigDir == "" {
		return s.unread()
	}
	if filepath.Clean(s.CNIConfigDir) == bundle.CNIConfigDir {
		return ok("read from " + bundle.CNIConfigDir)
	}
	detail := fmt.Sprintf("the runtime reads %s, and Eyewall's pod networks write to %s", s.CNIConfigDir, bundle.CNIConfigDir)
	if h.Provider == "" || h.Provider == "none" {
		return warning(detail, "unless the pod network is your own, "+s.SetCNIConfigDir(bundle.CNIConfigDir))
	}
	return failure(detail, s.SetCNIConfigDir(bundle.CNIConfigDir))
}

// sandboxImage only warns, since the runtime's own choice may be within reach.
func (h host) sandboxImage(s runtimeSettings) Result {
	switch {
	case s.SandboxImage == "" && h.SandboxImage != "" && s.Unread != nil:
		return warning("cannot tell which the runtime uses: "+s.Unread.Error(), "see that the runtime's is "+h.SandboxImage)
	case s.SandboxImage == "":
		return s.unread()
	case h.SandboxImage == "" || h.SandboxImage == s.SandboxImage:
		return ok(s.SandboxImage)
	case s.hasSandbox:
		return ok(s.SandboxImage + ", which the host has; the cluster's is " + h.SandboxImage)
	}
	return warning(fmt.Sprintf("the runtime will pull %s, where the cluster's is %s, and no pod starts if it cannot",
		s.SandboxImage, h.SandboxImage), s.SetSandboxImage(h.SandboxImage))
}

func (h host) registries(s runtimeSettings) Result {
	switch {
	case s.Runtime == "":
		return s.unread()
	case s.RegistriesGap != "" && h.Registries:
		return failure(s.RegistriesCause(), s.SetRegistries())
	case s.RegistriesGap != "":
		return ok("none needed now; before the cluster file has `registries`, " + s.SetRegistries())
	case s.Unread != nil && h.Registries:
		return warning("cannot tell whether the runtime reads the files that `registries` needs: "+s.Unread.Error(),
			"unless that is done, "+s.SetRegistries())
	case s.Unread != nil:
		return s.unread()
	}
	return ok("the runtime reads the files that `registries` needs")
}
