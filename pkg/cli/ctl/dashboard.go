package ctl

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/pkg/browser"
	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/cli/ctl/internal/dashboard"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/internal/contexts"
)

func (a *app) dashboard() *cobra.Command {
	cmd := &cobra.Command{
		Use: "dashboard", Short: "See your clusters in a browser, even while Kubernetes is down", Args: cli.Args(0),
		Long: `See your clusters in a browser, even while Kubernetes is down. It serves a page on this machine's loopback address until
Ctrl-C, with the credentials of every context, and opens at the cluster that other commands would use. Its first line is the
page's URL, whose key lets one browser in.`,
		Example: "  ctl dashboard\n  ctl dashboard --context prod\n  ctl dashboard --no-open --listen 127.0.0.1:8440",
	}
	listen := cmd.Flags().String("listen", "127.0.0.1:0", "a loopback address as HOST:PORT; port 0 takes a free one")
	noOpen := cmd.Flags().Bool("no-open", false, "print the URL, and do not open a browser")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		options, err := a.dashboardOptions()
		if err != nil {
			return err
		}
		options.Warn = func(err error) { cli.Warn(cmd, []string{err.Error()}) }
		server, err := dashboard.Listen(cmd.Context(), *listen, options)
		if err != nil {
			return err
		}
		result := struct {
			URL string `json:"url"`
		}{server.URL()}
		if err := a.format.Print(cmd, result, func(w io.Writer) { cli.Printf(w, "%s\n", result.URL) }); err != nil {
			return err
		}
		cli.Printf(cmd.ErrOrStderr(), "The key in this URL lets one browser in. Ctrl-C stops the dashboard.\n")
		if !*noOpen {
			// Nothing waits for this: an opener that starts the browser itself returns only when that is closed.
			browser.Stdout, browser.Stderr = nil, nil
			go func() {
				if err := browser.OpenURL(server.LaunchURL()); err != nil {
					cli.Warn(cmd, []string{"cannot open a browser (" + err.Error() + "); open the URL yourself"})
				}
			}()
		}
		return server.Serve(cmd.Context())
	}
	return cmd
}

// dashboardOptions lists every context, and the cluster that other commands would use if that is none of them.
func (a *app) dashboardOptions() (dashboard.Options, error) {
	servers, err := a.namedServers()
	if err != nil {
		return dashboard.Options{}, err
	}
	store, _ := contexts.OfUser() // A user with no home has no contexts.
	listContexts := func() (clusters []dashboard.Cluster) {
		if store == "" {
			return nil
		}
		names, _ := store.Names()
		for _, name := range names {
			path, _ := store.Path(name)
			clusters = append(clusters, dashboard.Cluster{Name: name, Path: path, Flags: []string{"--context", name}})
		}
		return clusters
	}
	path, err := a.findCredentials()
	if errors.Is(err, errNoCredentials) && len(listContexts()) > 0 && servers == nil {
		return dashboard.Options{Clusters: listContexts}, nil
	} else if err != nil {
		return dashboard.Options{}, err
	}
	credentials, err := readContext(path)
	if err != nil {
		return dashboard.Options{}, err
	}
	home := a.homeCluster(credentials, servers, listContexts())
	return dashboard.Options{Home: home.Name, Clusters: func() []dashboard.Cluster {
		others := slices.DeleteFunc(listContexts(), func(c dashboard.Cluster) bool { return c.Name == home.Name })
		return append(others, home)
	}}, nil
}

// homeCluster describes the target. Its flags make a command that is copied from the page reach the same cluster.
func (a *app) homeCluster(credentials *identity.Credentials, servers []string, others []dashboard.Cluster) dashboard.Cluster {
	home := dashboard.Cluster{Name: a.target.context, Path: a.target.path, Servers: servers, Flags: []string{"--context", a.target.context}}
	if home.Name == "" {
		home.Name, home.Flags = cmp.Or(credentials.Cluster, "cluster"), nil
		if slices.ContainsFunc(others, func(c dashboard.Cluster) bool { return c.Name == home.Name }) {
			home.Name += " (file)" // No context has such a name.
		}
		if a.credentials != "" || os.Getenv("EYEWALL_CONFIG") != "" || len(others) > 0 {
			path, _ := filepath.Abs(home.Path)
			home.Flags = []string{"--config", path}
		}
	}
	if servers != nil {
		home.Flags = append(home.Flags, "--server", a.servers)
	}
	return home
}
