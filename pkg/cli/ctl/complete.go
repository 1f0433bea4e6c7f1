package ctl

import (
	"context"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli/ctl/internal/verdict"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// completionTimeout is short because a shell hangs meanwhile.
const completionTimeout = 2 * time.Second

// A lister returns the names that an argument can take, given those before it. It returns none after an error.
type lister func(ctx context.Context, c *client.Client, args []string) []string

// complete takes a lister for each argument.
func (a *app) complete(listers ...lister) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
		if len(args) < len(listers) {
			_ = a.waiting(func(ctx context.Context, _ *cobra.Command, c *client.Client, _ []string) error {
				ctx, cancel := context.WithTimeout(ctx, completionTimeout)
				defer cancel()
				for _, name := range listers[len(args)](ctx, c, args) {
					// A node chooses what it calls its components, and this text goes to a shell.
					if strings.HasPrefix(strings.ToLower(name), strings.ToLower(typed)) && !strings.ContainsFunc(name, unsafeInName) {
						names = append(names, name)
					}
				}
				return nil
			})(cmd, args)
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

func unsafeInName(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(".-_@", r)
}

func completeFlag(cmd *cobra.Command, flag string, values ...string) {
	if err := cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)); err != nil {
		panic(err) // A mistake in the program, which any run of it shows.
	}
}

func namesOf[T interface{ GetName() string }](items []T) (names []string) {
	for _, item := range items {
		names = append(names, item.GetName())
	}
	return names
}

func nodeNames(ctx context.Context, c *client.Client, _ []string) []string {
	nodes, _ := c.Nodes(ctx)
	return namesOf(nodes)
}

func accessNames(ctx context.Context, c *client.Client, _ []string) []string {
	all, _ := c.AllAccess(ctx)
	return namesOf(all)
}

func componentNames(ctx context.Context, c *client.Client, _ []string) []string {
	response, _ := c.GetStatus(ctx, &pb.GetStatusRequest{})
	return namesOf(response.GetStatus().GetComponents())
}

func logNames(ctx context.Context, c *client.Client, args []string) []string {
	response, _ := c.GetNode(ctx, &pb.GetNodeRequest{Name: args[0]})
	return verdict.LogsOf(response.GetNode())
}
