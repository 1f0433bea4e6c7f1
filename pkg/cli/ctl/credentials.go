package ctl

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/layout"
)

var errNoCredentials = errors.New("found no credentials")

func (a *app) findCredentials() (string, error) {
	for _, named := range []string{a.credentials, os.Getenv("EYEWALL_CONFIG")} {
		if named != "" {
			return named, nil
		}
	}
	home, _ := os.UserHomeDir()
	own, local := filepath.Join(home, ".config", "eyewall", "config.yaml"), filepath.Join(layout.ControlPlaneDir, layout.AdminFile)
	if _, err := os.Stat(own); err == nil && home != "" {
		return own, nil
	}
	switch _, err := os.Stat(local); {
	case err == nil:
		return local, nil
	case errors.Is(err, fs.ErrPermission):
		return "", fmt.Errorf("%w that this user may read; run as root, or copy %s to %s", errNoCredentials, local, own)
	}
	return "", fmt.Errorf("%w; copy %s from the first controller to %s (`controlplane-d admin-config` prints another on any controller), or name the file with --config or $EYEWALL_CONFIG", errNoCredentials, local, own)
}

// rememberServers writes the controllers that the credentials do not name into their file, so that it
// keeps working as controllers are replaced. It is only a help: a file that cannot be written stays as it is.
func rememberServers(path string, servers []string) {
	path, err := filepath.EvalSymlinks(path)
	if err != nil || len(servers) == 0 {
		return
	}
	// A pipe could not be read again, and a read-only file is meant to stay.
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Mode().Perm()&0o200 == 0 {
		return
	}
	credentials, err := identity.ReadCredentials(path)
	if err != nil {
		return
	}
	learned := slices.DeleteFunc(slices.Clone(servers), func(server string) bool { return slices.Contains(credentials.Servers, server) })
	if slices.Equal(learned, credentials.LearnedServers) {
		return
	}
	credentials.LearnedServers = learned
	draft, err := os.CreateTemp(filepath.Dir(path), ".credentials-")
	if err != nil {
		return
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(credentials.Marshal())
	if errors.Join(err, draft.Chmod(info.Mode().Perm()), keepOwner(draft, info), draft.Sync(), draft.Close()) == nil {
		_ = os.Rename(draft.Name(), path)
	}
}
