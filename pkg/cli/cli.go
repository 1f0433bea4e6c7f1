// Package cli is what the three programs' command lines share. Results go to stdout; progress,
// hints and errors go to stderr. The exit status is 0 for done and 1 for any failure. Only
// `ctl plan --detailed-exitcode` has another.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

// ExitStatus is an error that only sets the exit status. The command has said all there is to say.
type ExitStatus int

func (e ExitStatus) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// Main runs a program and returns its exit status. The first SIGINT or SIGTERM ends the command's
// context, and a second ends the process.
func Main(root *cobra.Command) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	err := root.ExecuteContext(ctx)
	if status, ok := errors.AsType[ExitStatus](err); ok {
		return int(status)
	}
	if err != nil {
		Printf(root.ErrOrStderr(), "error: %v\n", err)
		return 1
	}
	return 0
}

// Group returns a command that only holds others. Unlike cobra's own, it fails on an unknown one.
func Group(use, short string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{
		Use: use, Short: short, SuggestionsMinimumDistance: 2,
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(cmd *cobra.Command, args []string) error {
			problem := "a command is missing"
			if len(args) > 0 {
				problem = fmt.Sprintf("unknown command %q", args[0])
				if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
					problem += fmt.Sprintf(" (did you mean %q?)", similar[0])
				}
			}
			return fmt.Errorf("%s\n\n%s", problem, cmd.UsageString())
		},
	}
	group.AddCommand(commands...)
	group.Example = Examples(commands...)
	return group
}

// Examples returns the first example of each command.
func Examples(commands ...*cobra.Command) string {
	var lines []string
	for _, cmd := range commands {
		first, _, _ := strings.Cut(cmd.Example, "\n")
		lines = append(lines, first)
	}
	return strings.Join(lines, "\n")
}

// AddBuiltins gives a program cobra's help and completion commands, with examples.
func AddBuiltins(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Example = "  " + root.Name() + " help completion"
		case "completion":
			for _, shell := range cmd.Commands() {
				shell.Example = fmt.Sprintf("  %s completion %s > %[1]s.%[2]s", root.Name(), shell.Name())
			}
			cmd.Example = Examples(cmd.Commands()...)
		}
	}
}

// Args accepts exactly the arguments that the command's usage line names. It never repeats a stray
// one, which may be a token.
func Args(count int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != count {
			return fmt.Errorf("expected %d arguments and got %d; usage: %s", count, len(args), cmd.UseLine())
		}
		return nil
	}
}

// Require marks flags that the command has defined as required.
func Require(cmd *cobra.Command, flags ...string) {
	for _, flag := range flags {
		if err := cmd.MarkFlagRequired(flag); err != nil {
			panic(err) // A mistake in the program, which any run of it shows.
		}
	}
}
