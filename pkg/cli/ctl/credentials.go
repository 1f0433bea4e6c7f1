package ctl

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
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
	return "", fmt.Errorf("%w; copy %s from the first controller to %s (`controlplane-d admin-config` prints another on any controller), "+
		"or name the file with --config or $EYEWALL_CONFIG", errNoCredentials, local, own)
}

// rememberServers writes the controllers that the credentials do not name into their file, so that it
// keeps working as controllers are replaced. It is only a help: a file that cannot be written stays as it is.
func rememberServers(path string, servers []string) {
	_ = rewriteCredentials(path, func(credentials *identity.Credentials) bool {
		before := credentials.LearnedServers
		credentials.LearnedServers = slices.DeleteFunc(slices.Clone(servers), func(server string) bool {
			return slices.Contains(credentials.Servers, server)
		})
		return len(servers) > 0 && !slices.Equal(before, credentials.LearnedServers)
	})
}

// canStore reports whether renewed credentials could be written into their file, and warns if not.
func canStore(cmd *cobra.Command, path string) bool {
	err := rewriteCredentials(path, func(*identity.Credentials) bool { return true })
	warnUnstored(cmd, err)
	return err == nil
}

// storeRenewed writes renewed credentials into their file.
func storeRenewed(cmd *cobra.Command, path string, renewed *identity.Credentials) {
	warnUnstored(cmd, rewriteCredentials(path, func(credentials *identity.Credentials) bool {
		*credentials = *credentials.Renewed(renewed.CA, renewed.Certificate, renewed.Key)
		return true
	}))
}

func warnUnstored(cmd *cobra.Command, err error) {
	if err != nil {
		cli.Warn(cmd, []string{fmt.Sprintf("the eyewall CA has changed, and the renewed credentials cannot be stored: %v. "+
			"If the old CA is still to be retired, these stop working then; use a copy that can be written", err)})
	}
}

// rewriteCredentials replaces a credentials file atomically, if change says that it has changed them.
func rewriteCredentials(path string, change func(*identity.Credentials) bool) error {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	// A pipe could not be read again, and a read-only file is meant to stay.
	info, err := os.Stat(resolved)
	if err != nil || !info.Mode().IsRegular() || info.Mode().Perm()&0o200 == 0 {
		return fmt.Errorf("%s is not a writable file", path)
	}
	credentials, err := identity.ReadCredentials(resolved)
	if err != nil || !change(credentials) {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(resolved), ".credentials-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(credentials.Marshal())
	if err := errors.Join(err, draft.Chmod(info.Mode().Perm()), keepOwner(draft, info), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), resolved)
}
