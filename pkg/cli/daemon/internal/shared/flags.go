// Package shared is what the command lines of controlplane-d and nodelet have in common.
package shared

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/enroll"
	"github.com/eyewall-k8s/eyewall/pkg/host/address"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/nodelet"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	"github.com/eyewall-k8s/eyewall/pkg/version"
)

const (
	// maxTokenFile is many times the size of a token.
	maxTokenFile = 4096

	// KeepJoining is the help of --keep-trying for a join.
	KeepJoining = "wait for a server and for this host to be ready, with no limit unless --timeout is given; a refusal still ends it"
	// OnlyWatches follows the next step of a join with --adopt.
	OnlyWatches = "Nothing that runs has been touched, and nothing will be until `ctl adopt`.\n"
)

// Program returns a root command that tells its release.
func Program(name, short string) *cobra.Command {
	root := &cobra.Command{Use: name, Short: short, Version: version.String()}
	root.AddCommand(&cobra.Command{
		Use: "version", Short: "Print the release", Args: cli.Args(0), Example: "  " + name + " version",
		Run: func(cmd *cobra.Command, _ []string) { cli.Printf(cmd.OutOrStdout(), "%s %s\n", name, version.String()) },
	})
	return root
}

// Finish adds what follows from a program's commands.
func Finish(root *cobra.Command) *cobra.Command {
	root.Example = cli.Examples(root.Commands()...)
	cli.AddBuiltins(root)
	return root
}

// Logger writes to the command's standard error.
func Logger(cmd *cobra.Command) *slog.Logger {
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
}

// HostFlags say who a host is.
type HostFlags struct {
	name, Address string
	keepTrying    bool
}

// AddTo defines the flags.
func (f *HostFlags) AddTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.name, "name", "", "the node's name (default the hostname)")
	cmd.Flags().StringVar(&f.Address, "address", "",
		"an IP, a CIDR that picks one, or IPv4,IPv6 (default the source address of the default route)")
}

// Resolve looks up what the flags leave open.
func (f *HostFlags) Resolve() (name string, addresses []string, err error) {
	if name = f.name; name == "" {
		if name, err = address.Hostname(); err != nil {
			return "", nil, err
		}
	}
	resolved, err := address.Resolve(f.Address)
	for _, a := range resolved {
		addresses = append(addresses, a.String())
	}
	return name, addresses, err
}

// JoinFlags say how a host joins.
type JoinFlags struct {
	HostFlags
	Servers, token, tokenFile string
	timeout                   *time.Duration
	Adopt                     bool
	// Host is where Adopt looks for the running kubelet.
	Host *nodelet.Host
}

// AddTo defines the flags.
func (f *JoinFlags) AddTo(cmd *cobra.Command) {
	f.HostFlags.AddTo(cmd)
	cmd.Flags().StringVar(&f.Servers, "server", "", "controllers as HOST:PORT, comma-separated")
	cmd.Flags().StringVar(&f.token, "token", "", "a token from \"ctl join-token create\"")
	cmd.Flags().StringVar(&f.tokenFile, "token-file", "", "a file that holds the token, which keeps it out of the process list")
	cmd.MarkFlagsMutuallyExclusive("token", "token-file")
	f.timeout = cli.DurationFlag(cmd, "timeout", 10*time.Minute, "how long to keep trying while no server answers")
	cmd.Flags().BoolVar(&f.Adopt, "adopt", false,
		"this host is in the kubeadm or Typhoon cluster that is being adopted; its name and address default to its Node's")
}

// Run calls join with the request that the flags describe.
func (f *JoinFlags) Run(cmd *cobra.Command, join func(context.Context, enroll.Request) error) (err error) {
	if f.Servers == "" {
		return errors.New("--server is missing: give a controller's HOST:PORT")
	}
	progress := cli.NewProgress(cmd)
	defer progress.Clear()
	request := enroll.Request{Waiting: func(err error) { progress.Show("still trying: " + err.Error()) }}
	if request.Servers, err = rpc.ParseServers(f.Servers); err != nil {
		return err
	}
	if request.Token, err = f.readToken(); err != nil {
		return err
	}
	ctx := cmd.Context()
	if request.Adopt = f.Adopt; f.Adopt && (f.name == "" || f.Address == "") {
		name, addresses := nodelet.RunningNode(ctx, *f.Host)
		f.name, f.Address = cmp.Or(f.name, name), cmp.Or(f.Address, addresses)
	}
	if !f.keepTrying || cmd.Flags().Changed("timeout") {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, *f.timeout)
		defer cancel()
	}
	return f.Persist(ctx, progress, func(name string, addresses []string) error {
		request.Name, request.Addresses = name, addresses
		return join(ctx, request)
	})
}

func (f *JoinFlags) readToken() (identity.JoinToken, error) {
	if f.tokenFile == "" {
		if f.token == "" {
			return identity.JoinToken{}, errors.New("--token or --token-file is missing; make a token with `ctl join-token create`")
		}
		return identity.ParseJoinToken(f.token)
	}
	if _, err := identity.ParseJoinToken(f.tokenFile); err == nil {
		return identity.JoinToken{}, errors.New("--token-file takes a path, and this is a token; use --token")
	}
	file, err := os.Open(f.tokenFile)
	if err != nil {
		return identity.JoinToken{}, fmt.Errorf("--token-file: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(cli.DecodeText(file), maxTokenFile))
	if err != nil {
		return identity.JoinToken{}, fmt.Errorf("--token-file: %w", err)
	}
	return identity.ParseJoinToken(string(text))
}

// MetricsFlag defines --metrics-address.
func MetricsFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("metrics-address", "", "serve Prometheus metrics at this HOST:PORT, over plain HTTP")
}

// ConfirmOnTerminal asks a person but not a script: these commands belong in shutdown hooks and runbooks.
func ConfirmOnTerminal(cmd *cobra.Command, yes bool, question string) error {
	if yes || !cli.Interactive(cmd) {
		return nil
	}
	return cli.Confirm(cmd, question)
}
