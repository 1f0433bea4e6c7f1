package ctl

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/internal/contexts"
	"github.com/eyewall-k8s/eyewall/pkg/internal/userfile"
)

// maxCredentialsSize is some hundred times what credentials take.
const maxCredentialsSize = 1 << 20

func (a *app) contexts() *cobra.Command {
	cmd := cli.Group("context", "Keep the credentials of many clusters, and choose among them",
		a.contextAdd(), a.contextList(), a.contextUse(), a.contextRemove())
	cmd.Long = `Keep the credentials of many clusters, and choose among them. A command takes its credentials from the first of:

  1. --config FILE or --context NAME
  2. $EYEWALL_CONFIG or $EYEWALL_CONTEXT
  3. the current context
  4. ~/.config/eyewall/config.yaml
  5. the local controller's admin.yaml`
	return cmd
}

// contextEntry is all that is shown of a context. It holds no secret.
type contextEntry struct {
	Name    string   `json:"name"`
	Current bool     `json:"current"`
	Cluster string   `json:"cluster"`
	User    string   `json:"user"`
	Role    string   `json:"role"`
	Servers []string `json:"servers"`
	Path    string   `json:"path"`
	// Error says why the file cannot be used.
	Error string `json:"error,omitempty"`
}

func describeContext(store contexts.Store, name string) contextEntry {
	current, _ := store.Current()
	entry := contextEntry{Name: name, Current: name == current, Servers: []string{}}
	entry.Path, _ = store.Path(name)
	credentials, err := readContext(entry.Path)
	if err != nil {
		entry.Error = err.Error()
		return entry
	}
	holder, _ := credentials.Identity() // Reading has checked it.
	entry.Cluster, entry.User, entry.Role = credentials.Cluster, holder.Name, string(holder.Role)
	entry.Servers = append(entry.Servers, slices.Concat(credentials.Servers, credentials.LearnedServers)...)
	return entry
}

// readContext never waits for a pipe.
func readContext(path string) (*identity.Credentials, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a file", path)
	}
	return identity.ReadCredentials(path)
}

// cluster follows the words "the cluster".
func (e contextEntry) cluster() string {
	switch {
	case e.Error != "":
		return "that its damaged file was for"
	case e.Cluster == "":
		return "at " + strings.Join(e.Servers, ", ")
	}
	return e.Cluster
}

func withContexts(run func(*cobra.Command, contexts.Store, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		store, err := contexts.OfUser()
		if err != nil {
			return err
		}
		return run(cmd, store, args)
	}
}

func (a *app) contextAdd() *cobra.Command {
	cmd := &cobra.Command{
		Use: "add NAME FILE", Short: "Keep a copy of a credentials file under a name", Args: cli.Args(2),
		Long: `Keep a copy of a credentials file under a name. FILE may be - for standard input. The controllers of --server, if it is
given, are kept in place of those in the file. The first context becomes the current one if ctl has no other credentials.`,
		Example: "  ctl context add prod admin.yaml\n  ctl access create ci --role viewer | ctl context add prod-ci -",
		ValidArgsFunction: func(_ *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
			if len(args) == 1 {
				return nil, cobra.ShellCompDirectiveDefault
			}
			return nil, cobra.ShellCompDirectiveNoFileComp
		},
	}
	overwrite := cmd.Flags().Bool("overwrite", false, "replace the credentials of a context that has this name")
	cmd.RunE = withContexts(func(cmd *cobra.Command, store contexts.Store, args []string) error {
		name := args[0]
		path, err := store.Path(name)
		if err != nil {
			return err
		}
		credentials, err := a.credentialsToAdd(cmd, args[1])
		if err != nil {
			return err
		}
		did := "Added"
		if err = userfile.Create(path, credentials.Marshal()); errors.Is(err, fs.ErrExist) {
			did, err = replaceContext(describeContext(store, name), credentials, *overwrite)
		}
		if err != nil {
			return err
		}
		// With more than one, a script that forgot --context had better fail.
		if names, _ := store.Names(); len(names) == 1 {
			if _, err := findTarget("", ""); errors.Is(err, errNoCredentials) {
				if err := store.Use(name); err != nil {
					return err
				}
			}
		}
		entry := describeContext(store, name)
		return a.format.Print(cmd, entry, func(w io.Writer) {
			cli.Printf(w, "%s the context %s: the cluster %s, as %s (%s).\n", did, name, entry.cluster(), entry.User, entry.Role)
			if entry.Current {
				cli.Printf(w, "It is the current one.\n")
			} else {
				cli.Printf(w, "Choose it with `ctl context use %s`, or give --context %[1]s.\n", name)
			}
		})
	})
	return cmd
}

func (a *app) credentialsToAdd(cmd *cobra.Command, file string) (*identity.Credentials, error) {
	servers, err := a.namedServers()
	if err != nil {
		return nil, err
	}
	source, name := cmd.InOrStdin(), "standard input"
	if file != "-" {
		opened, err := os.Open(file)
		if err != nil && strings.Contains(file, "PRIVATE KEY") {
			return nil, errors.New("FILE is a path, and not the credentials themselves; pipe them in, and give - for FILE")
		} else if err != nil {
			return nil, fmt.Errorf("read credentials: %w", err)
		}
		defer opened.Close()
		source, name = opened, file
	}
	data, err := io.ReadAll(io.LimitReader(source, maxCredentialsSize))
	if err != nil {
		return nil, fmt.Errorf("read credentials: %w", err)
	}
	credentials, err := identity.ParseCredentials(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if holder, _ := credentials.Identity(); !holder.Role.Operates() {
		return nil, fmt.Errorf("%s: these are a host's credentials, which ctl cannot use; `ctl access create` issues a person's", name)
	}
	if len(servers) > 0 {
		credentials.Servers, credentials.LearnedServers = servers, nil
	}
	if len(credentials.Servers)+len(credentials.LearnedServers) == 0 {
		return nil, fmt.Errorf("%s: the credentials name no server; give the controllers with --server", name)
	}
	return credentials, nil
}

// replaceContext lets a script add the same file again. Any other takes --overwrite, since the context may hold the only copy
// of its key: a renewal reaches no other file.
func replaceContext(old contextEntry, credentials *identity.Credentials, overwrite bool) (did string, err error) {
	if held, err := readContext(old.Path); err == nil && held.Certificate == credentials.Certificate && held.CA == credentials.CA &&
		held.DurableKey == credentials.DurableKey && slices.Equal(held.Servers, credentials.Servers) {
		return "Kept", nil
	}
	if !overwrite {
		return "", fmt.Errorf("the context %s exists, for the cluster %s, and differs from this file; choose another name, or add --overwrite",
			old.Name, old.cluster())
	}
	// What a link leads to is not the context's to overwrite.
	if info, err := os.Lstat(old.Path); err == nil && info.Mode()&fs.ModeSymlink != 0 {
		if err := os.Remove(old.Path); err != nil {
			return "", err
		}
	} else if err == nil && info.Mode().IsRegular() {
		if err := os.Chmod(old.Path, 0o600); err != nil {
			return "", err
		}
	}
	return "Replaced", userfile.Write(old.Path, credentials.Marshal())
}

func (a *app) contextList() *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "List the contexts, without calling any cluster", Args: cli.Args(0), Example: "  ctl context list",
		RunE: withContexts(func(cmd *cobra.Command, store contexts.Store, _ []string) error {
			names, err := store.Names()
			if err != nil {
				return err
			}
			entries, rows := []contextEntry{}, [][]string{{"NAME", "CURRENT", "CLUSTER", "USER", "ROLE", "SERVERS"}}
			for _, name := range names {
				e := describeContext(store, name)
				entries = append(entries, e)
				rows = append(rows, []string{name, cli.YesNo(e.Current), e.Cluster, e.User, e.Role, strings.Join(e.Servers, ",")})
				if e.Error != "" {
					cli.Warn(cmd, []string{e.Error})
				}
			}
			defer noteOtherTarget(cmd, store)
			return a.format.Print(cmd, entries, func(w io.Writer) { cli.Table(w, rows...) })
		}),
	}
}

// noteOtherTarget says what commands use, if that is not the current context.
func noteOtherTarget(cmd *cobra.Command, store contexts.Store) {
	current, _ := store.Current()
	variable := slices.IndexFunc([]string{os.Getenv("EYEWALL_CONFIG"), os.Getenv("EYEWALL_CONTEXT")}, func(v string) bool { return v != "" })
	switch used, err := findTarget("", ""); {
	case errors.Is(err, errNoCredentials):
		cli.Printf(cmd.ErrOrStderr(), "No context is the current one.\n")
	case err != nil:
		cli.Warn(cmd, []string{err.Error()})
	case variable == 0:
		cli.Printf(cmd.ErrOrStderr(), "While $EYEWALL_CONFIG is set, commands use %s.\n", used.path)
	case variable == 1 && used.context != current:
		cli.Printf(cmd.ErrOrStderr(), "While $EYEWALL_CONTEXT is set, commands use the context %s.\n", used.context)
	case used.context == "":
		cli.Printf(cmd.ErrOrStderr(), "No context is the current one, so commands use %s.\n", used.path)
	}
}

func (a *app) contextUse() *cobra.Command {
	cmd := &cobra.Command{
		Use: "use (NAME | --none)", Short: "Choose the context of the commands that name none, in every terminal",
		Example: "  ctl context use prod\n  ctl context use --none", ValidArgsFunction: completeOneContext,
	}
	none := cmd.Flags().Bool("none", false, "choose none, so that commands use ~/.config/eyewall/config.yaml or the local admin.yaml")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if *none {
			return cli.Args(0)(cmd, args)
		}
		return cli.Args(1)(cmd, args)
	}
	cmd.RunE = withContexts(func(cmd *cobra.Command, store contexts.Store, args []string) error {
		if *none {
			if err := store.UseNone(); err != nil {
				return err
			}
			defer noteOtherTarget(cmd, store)
			return a.format.Print(cmd, struct{}{}, func(io.Writer) {})
		}
		path, err := store.File(args[0])
		if err != nil {
			return err
		}
		if _, err := readContext(path); err != nil {
			return err
		}
		if err := store.Use(args[0]); err != nil {
			return err
		}
		defer noteOtherTarget(cmd, store)
		entry := describeContext(store, args[0])
		return a.format.Print(cmd, entry, func(w io.Writer) {
			cli.Printf(w, "The current context is %s: the cluster %s, as %s (%s).\n", entry.Name, entry.cluster(), entry.User, entry.Role)
		})
	})
	return cmd
}

func (a *app) contextRemove() *cobra.Command {
	cmd := &cobra.Command{
		Use: "remove NAME", Short: "Delete a context and its credentials from this machine", Args: cli.Args(1),
		Example: "  ctl context remove staging", ValidArgsFunction: completeOneContext,
	}
	yes := cli.YesFlag(cmd)
	cmd.RunE = withContexts(func(cmd *cobra.Command, store contexts.Store, args []string) error {
		if _, err := store.File(args[0]); err != nil {
			return err
		}
		entry := describeContext(store, args[0])
		if !*yes {
			cli.Printf(cmd.ErrOrStderr(), "%s may be the only copy of these credentials that works, since renewals go to it alone.\n"+
				"Kubeconfigs of --exec that were printed with it stop working. The cluster is not changed.\n", entry.Path)
			if err := confirmOffline(cmd, "Delete the context "+entry.Name+", and its credentials for", entry.cluster()); err != nil {
				return err
			}
		}
		if err := store.Remove(entry.Name); err != nil {
			return err
		}
		return a.format.Print(cmd, entry, func(w io.Writer) {
			cli.Printf(w, "Removed the context %s. Its credentials were not revoked; `ctl access revoke %s` does that.\n",
				entry.Name, cmp.Or(entry.User, "NAME"))
			if entry.Current {
				cli.Printf(w, "It was the current one, so commands that name no cluster fail until the next `ctl context use`.\n")
			}
		})
	})
	return cmd
}

func completeOneContext(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return completeContexts(cmd, args, typed)
}

func completeContexts(_ *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	names, _ := client.Contexts()
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, typed) }), cobra.ShellCompDirectiveNoFileComp
}
