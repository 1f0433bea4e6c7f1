package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/config"
)

// DurationFlag defines a flag that takes durations as the cluster file does, days included.
func DurationFlag(cmd *cobra.Command, name string, value time.Duration, usage string) *time.Duration {
	cmd.Flags().Var((*durationValue)(&value), name, usage)
	return &value
}

// ParseDuration reads a duration as the cluster file does.
func ParseDuration(text string) (time.Duration, error) {
	var d config.Duration
	err := d.UnmarshalText([]byte(text))
	return d.Std(), err
}

type durationValue time.Duration

func (d *durationValue) String() string { return config.Duration(*d).String() }

func (*durationValue) Type() string { return "duration" }

func (d *durationValue) Set(text string) error {
	value, err := ParseDuration(text)
	*d = durationValue(value)
	return err
}

// LoadCluster reads the cluster file that -f names, and prints its warnings.
func LoadCluster(cmd *cobra.Command, path string) (*config.Cluster, error) {
	cluster, err := config.LoadFile(path, cmd.InOrStdin(), nil)
	if err != nil {
		return nil, err
	}
	Warn(cmd, cluster.Warnings())
	return cluster, nil
}

// FileFlag defines -f.
func FileFlag(cmd *cobra.Command) *string {
	return cmd.Flags().StringP("file", "f", "", "the cluster file, or - for standard input")
}

// YesFlag defines --yes.
func YesFlag(cmd *cobra.Command) *bool { return cmd.Flags().BoolP("yes", "y", false, "do not ask") }

// PassphraseFlag defines --passphrase-file, which is required.
func PassphraseFlag(cmd *cobra.Command) *string {
	path := cmd.Flags().String("passphrase-file", "", "a file that holds the backup's passphrase")
	Require(cmd, "passphrase-file")
	return path
}

// Warn prints warnings.
func Warn(cmd *cobra.Command, warnings []string) {
	for _, warning := range warnings {
		Printf(cmd.ErrOrStderr(), "warning: %s\n", warning)
	}
}
