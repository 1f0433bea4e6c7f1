package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/cli/ctl/internal/verdict"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/internal/contexts"
)

type contextSummary struct {
	Context string `json:"context"`
	summary
}

// statusOfAll fails if `ctl status` would fail for any one context.
func (a *app) statusOfAll(cmd *cobra.Command, check bool) error {
	for _, flag := range []string{"config", "context", "server"} {
		if cmd.Flags().Changed(flag) {
			return fmt.Errorf("--%s is for one cluster, and --all-contexts for all; keep one", flag)
		}
	}
	store, err := contexts.OfUser()
	if err != nil {
		return err
	}
	names, err := store.Names()
	if err != nil {
		return err
	}
	if len(names) == 0 {
		return errors.New("there are no contexts; add each cluster with `ctl context add NAME FILE`")
	}
	all, warnings := make([]contextSummary, len(names)), make([][]string, len(names))
	var calls sync.WaitGroup
	for i, name := range names {
		calls.Go(func() {
			all[i] = contextSummary{name, summarizeContext(cmd.Context(), describeContext(store, name), func(err error) {
				warnings[i] = append(warnings[i], name+": "+err.Error())
			})}
		})
	}
	calls.Wait()
	if err := cmd.Context().Err(); err != nil {
		return err
	}
	cli.Warn(cmd, slices.Concat(warnings...))
	if err := a.format.Print(cmd, all, func(w io.Writer) { printSummaries(w, all) }); err != nil {
		return err
	}
	return checkSummaries(all, check)
}

func summarizeContext(ctx context.Context, entry contextEntry, unstored func(error)) summary {
	if entry.Error != "" {
		return failedSummary("", errors.New(entry.Error))
	}
	c, err := client.OpenRenewing(entry.Path, unstored)
	if err != nil {
		return failedSummary(entry.Cluster, err)
	}
	defer c.Close()
	return summarize(ctx, c, entry.User)
}

func checkSummaries(all []contextSummary, check bool) error {
	var silent, ailing, faults []string
	for _, s := range all {
		if !s.answered() {
			silent = append(silent, s.Context)
		} else if check && s.Health != verdict.Ready {
			ailing = append(ailing, s.Context)
		}
	}
	if len(silent) > 0 {
		faults = append(faults, "there is no status of "+strings.Join(silent, ", "))
	}
	if len(ailing) > 0 {
		faults = append(faults, "there is a problem in "+strings.Join(ailing, ", "))
	}
	if len(faults) == 0 {
		return nil
	}
	return fmt.Errorf("%s; see `ctl status --context NAME`", strings.Join(faults, ", and "))
}

func printSummaries(w io.Writer, all []contextSummary) {
	rows := [][]string{{"CONTEXT", "CLUSTER", "HEALTH", "KUBERNETES", "EYEWALL", "OPERATION", "LAST BACKUP", "NEAREST EXPIRY"}}
	var causes strings.Builder
	for _, s := range all {
		var operations []string
		for _, op := range s.Operations {
			// Controllers of the first release name no kind.
			operations = append(operations, fmt.Sprintf("%s %d (%s)", cmp.Or(op.Kind, "operation"), op.ID, op.State))
		}
		var backup, end string
		if s.BackupTime != nil {
			backup = cli.Ago(*s.BackupTime)
		} else if s.answered() {
			backup = "never"
		}
		if e := s.NearestExpiry; e != nil && e.Time.Before(time.Now()) {
			end = "EXPIRED " + cli.Ago(e.Time) + ", " + e.What
		} else if e != nil {
			end = cli.In(e.Time) + ", " + e.What
		}
		rows = append(rows, []string{
			s.Context, s.Cluster, string(s.Health), s.KubernetesVersion, strings.Join(s.Releases, ","), strings.Join(operations, ", "), backup, end,
		})
		if s.Problem != "" {
			fmt.Fprintf(&causes, "  %s: %s\n", s.Context, cli.OneLine(s.Problem))
		}
	}
	cli.Table(w, rows...)
	if causes.Len() > 0 {
		cli.Printf(w, "\nProblems:\n%s", causes.String())
	}
}
