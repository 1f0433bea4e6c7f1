package ctl

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/cli/ctl/internal/kubemerge"
)

type mergeFlags struct{ merge, overwrite *bool }

func addMergeFlags(cmd *cobra.Command) mergeFlags {
	return mergeFlags{
		cmd.Flags().Bool("merge", false, "add it to kubectl's files, $KUBECONFIG or ~/.kube/config, and do not print it"),
		cmd.Flags().Bool("overwrite", false, "with --merge, replace entries of the same names even if they may be another cluster's"),
	}
}

// check comes before a credential is issued, since Kubernetes cannot revoke one.
func (f mergeFlags) check() error {
	switch {
	case *f.merge:
		return kubemerge.Check()
	case *f.overwrite:
		return errors.New("--overwrite goes with --merge")
	}
	return nil
}

func (a *app) mergeKubeconfig(cmd *cobra.Command, file []byte, overwrite bool) error {
	result, err := kubemerge.Merge(file, overwrite)
	if errors.Is(err, kubemerge.ErrTaken) {
		return fmt.Errorf("%w; keep both with --cluster-name OTHER, or replace it with --overwrite", err)
	} else if err != nil {
		return err
	}
	if result.Exposed {
		cli.Warn(cmd, []string{"other users may read the secret that is now in " + result.Path + "; `chmod 600` stops that"})
	}
	return a.format.Print(cmd, result, func(w io.Writer) {
		if result.Replaced {
			cli.Printf(w, "Updated the context %s in %s.\n", result.Context, result.Path)
		} else {
			cli.Printf(w, "Added the context %s to %s.\n", result.Context, result.Path)
		}
		if result.Current {
			cli.Printf(w, "It is kubectl's current one.\n")
		} else {
			cli.Printf(w, "Choose it with `kubectl config use-context %s`.\n", result.Context)
		}
	})
}
