package ctl

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/eyewall-k8s/eyewall/pkg/internal/contexts"
	"github.com/eyewall-k8s/eyewall/pkg/layout"
)

var errNoCredentials = errors.New("found no credentials")

// target is the cluster that a command works on.
type target struct {
	// path is that of the credentials. context is empty unless they were chosen as one.
	path, context string
}

// contextFlag is --context. It refuses an empty name, so that a script's unset variable does not mean the current context.
type contextFlag string

func (f *contextFlag) String() string { return string(*f) }

func (*contextFlag) Type() string { return "name" }

func (f *contextFlag) Set(name string) error {
	if name == "" {
		return errors.New("give one of the names in `ctl context list`")
	}
	*f = contextFlag(name)
	return nil
}

// findCredentials keeps to its first answer, whatever `ctl context use` does while the command runs.
func (a *app) findCredentials() (path string, err error) {
	if a.target.path == "" {
		a.target, err = findTarget(a.credentials, string(a.context))
	}
	return a.target.path, err
}

// findTarget goes by the flags, then the environment, then the user's files. What is named and missing is an error, and so
// is a pair of equal rank: a guess could be another cluster.
func findTarget(file, context string) (target, error) {
	pair := "--config and --context"
	if file == "" && context == "" {
		file, context, pair = os.Getenv("EYEWALL_CONFIG"), os.Getenv("EYEWALL_CONTEXT"), "$EYEWALL_CONFIG and $EYEWALL_CONTEXT"
	}
	store, homeless := contexts.OfUser()
	switch {
	case file != "" && context != "":
		return target{}, fmt.Errorf("both %s are set, and each names a cluster; keep one", pair)
	case file != "":
		return target{path: file}, nil
	case context == "":
		return defaultTarget(store)
	case homeless != nil:
		return target{}, homeless
	}
	path, err := store.File(context)
	return target{path, context}, err
}

// defaultTarget takes an empty store for a user who has no home.
func defaultTarget(store contexts.Store) (target, error) {
	own := filepath.Join(cmp.Or(string(store), filepath.Join("~", ".config", "eyewall")), "config.yaml")
	var names []string
	if store != "" {
		switch current, err := store.Current(); {
		case err != nil:
			return target{}, fmt.Errorf("%w; choose one with `ctl context use NAME`, or none with `ctl context use --none`", err)
		case current != "":
			path, err := store.File(current)
			return target{path, current}, err
		}
		if _, err := os.Stat(own); err == nil {
			return target{path: own}, nil
		}
		names, _ = store.Names()
	}
	local := filepath.Join(layout.ControlPlaneDir, layout.AdminFile)
	switch _, err := os.Stat(local); {
	case err == nil:
		return target{path: local}, nil
	case len(names) > 0:
		return target{}, fmt.Errorf("%w, since no context is the current one; choose with `ctl context use NAME`, or give --context",
			errNoCredentials)
	case errors.Is(err, fs.ErrPermission):
		return target{}, fmt.Errorf("%w that this user may read; run as root, or copy %s to %s", errNoCredentials, local, own)
	}
	return target{}, fmt.Errorf("%w; copy %s from the first controller to %s (`controlplane-d admin-config` prints another on any "+
		"controller), or name the file with --config or $EYEWALL_CONFIG, or keep it with `ctl context add`", errNoCredentials, local, own)
}
