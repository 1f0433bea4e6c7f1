package ctl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"filippo.io/age"
	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/backup"
	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/cli/internal/backupkey"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/internal/backupspec"
	"github.com/eyewall-k8s/eyewall/pkg/internal/etcdfile"
)

// soundBackup is what `ctl backup verify` prints.
type soundBackup struct {
	Cluster           string    `json:"cluster"`
	Time              time.Time `json:"time"`
	KubernetesVersion string    `json:"kubernetesVersion"`
	Revision          uint32    `json:"revision"`
	Nodes             int       `json:"nodes"`
	// Etcd is nil if etcd had never run.
	Etcd *soundSnapshot `json:"etcd"`
}

type soundSnapshot struct {
	Revision  int64    `json:"revision"`
	Keys      int      `json:"keys"`
	SizeBytes int64    `json:"sizeBytes"`
	Alarms    []string `json:"alarms"`
}

func (a *app) backupVerify() *cobra.Command {
	cmd := &cobra.Command{
		Use: "verify FILE (--passphrase-file FILE | --identity-file FILE)", Args: cli.Args(1),
		Short: "Check all of a backup, etcd's snapshot included, without a cluster",
		Long: `Check all of a backup, etcd's snapshot included, without a cluster.
The snapshot is unpacked into the temporary directory, and removed afterwards. FILE may be - for standard input.`,
		Example: "  ctl backup verify prod.age --passphrase-file passphrase\n  ctl backup verify prod.age --identity-file backup.key",
	}
	readIdentities := backupkey.Opening(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		identities, err := readIdentities()
		if err != nil {
			return err
		}
		source, name := cmd.InOrStdin(), "on standard input"
		if backupspec.IsURL(args[0]) {
			return errors.New("this checks a file; download the backup with any S3 client first")
		} else if args[0] != "-" {
			file, err := os.Open(args[0])
			if err != nil {
				return fmt.Errorf("read the backup: %w", err)
			}
			defer file.Close()
			source, name = file, args[0]
		}
		sound, err := verifyBackup(cmd.Context(), source, name, identities)
		if cmd.Context().Err() != nil {
			return errors.New("interrupted, so the backup was not checked")
		}
		if err != nil {
			return err
		}
		if sound.Etcd == nil {
			cli.Warn(cmd, []string{"etcd had never run in this cluster, so the backup holds Eyewall's state alone"})
		} else if len(sound.Etcd.Alarms) > 0 {
			cli.Warn(cmd, []string{"etcd had raised " + strings.Join(sound.Etcd.Alarms, " and ") + " when the backup was made"})
		}
		return a.format.Print(cmd, sound, sound.print)
	}
	return cmd
}

func verifyBackup(ctx context.Context, source io.Reader, name string, identities []age.Identity) (*soundBackup, error) {
	snapshot, err := os.CreateTemp("", "eyewall-verify-")
	if err != nil {
		return nil, fmt.Errorf("make room for etcd's snapshot: %w; set TMPDIR", err)
	}
	discard := func() { _, _ = snapshot.Close(), os.Remove(snapshot.Name()) }
	defer discard()
	// A second interrupt ends the process, and must find no copy of etcd to leave behind.
	defer context.AfterFunc(ctx, discard)()
	summary, err := backup.Read(source, name, identities, snapshot)
	if err != nil {
		return nil, err
	}
	unusable := func(cause error) error { return fmt.Errorf("cannot use the backup %s: %w; use another", name, cause) }
	s, resolver := summary.State, desired.NewResolver(summary.Keys)
	if err := resolver.CheckSealed(s); err != nil {
		return nil, unusable(fmt.Errorf("its sealing keys do not open its state (%w)", err))
	}
	cluster, err := resolver.Newest(s)
	if err != nil {
		return nil, unusable(err)
	}
	sound := &soundBackup{
		Cluster: s.GetClusterName(), Time: summary.Time.UTC(), KubernetesVersion: cluster.KubernetesVersion,
		Revision: s.GetRevision(), Nodes: s.NodeCount(),
	}
	if !summary.HasEtcd {
		return sound, nil
	}
	facts, err := etcdfile.Check(snapshot)
	if err != nil {
		return nil, unusable(err)
	}
	size, err := snapshot.Seek(0, io.SeekEnd)
	sound.Etcd = &soundSnapshot{Revision: facts.Revision, Keys: facts.Keys, SizeBytes: size, Alarms: append([]string{}, facts.Alarms...)}
	return sound, err
}

func (b *soundBackup) print(w io.Writer) {
	etcd := "none"
	if b.Etcd != nil {
		etcd = fmt.Sprintf("%d keys at revision %d, %s", b.Etcd.Keys, b.Etcd.Revision, humanize.IBytes(uint64(b.Etcd.SizeBytes)))
	}
	cli.Printf(w, "The backup is sound.\n")
	cli.Table(w, []string{"Cluster:", b.Cluster}, []string{"Made:", b.Time.Format(time.RFC3339)},
		[]string{"Config:", fmt.Sprintf("revision %d, Kubernetes %s", b.Revision, b.KubernetesVersion)},
		[]string{"Nodes:", fmt.Sprint(b.Nodes)}, []string{"etcd:", etcd})
}
