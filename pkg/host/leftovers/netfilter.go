package leftovers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	// batchSize keeps the answers to one transaction within a socket's buffer. kube-proxy has a chain for each endpoint.
	batchSize = 64
	// legacyTimeout covers the wait for another program's lock, and a large table on a slow host.
	legacyTimeout = 5 * time.Minute
)

// lacksSubsystem reports whether a kernel has no netfilter socket, or not the part that was asked. Nothing was left there, then.
func lacksSubsystem(err error) bool {
	return errors.Is(err, unix.EPROTONOSUPPORT) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EOPNOTSUPP)
}

// removeFromNftables also serves iptables, which keeps its chains there on most hosts. So the host needs neither command.
func removeFromNftables(tables, chains *regexp.Regexp) error {
	if tables == nil && chains == nil {
		return nil
	}
	conn := &nftables.Conn{}
	all, err := conn.ListTables()
	if lacksSubsystem(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("list the tables of nftables: %w", err)
	}
	var failures []error
	for _, table := range all {
		var err error
		switch {
		case table.Family != nftables.TableFamilyIPv4 && table.Family != nftables.TableFamilyIPv6:
		case matches(tables, table.Name):
			conn.DelTable(table)
			err = conn.Flush()
		case slices.Contains([]string{"filter", "nat", "mangle", "raw"}, table.Name):
			err = removeChains(conn, table, chains)
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("clean the nftables table %s: %w", table.Name, err))
		}
	}
	return errors.Join(failures...)
}

// removeChains removes the jumps from other chains, then the rules, and last the chains, which the kernel keeps while any is used.
func removeChains(conn *nftables.Conn, table *nftables.Table, pattern *regexp.Regexp) error {
	all, err := conn.ListChainsOfTableFamily(table.Family)
	if err != nil {
		return err
	}
	all = slices.DeleteFunc(all, func(c *nftables.Chain) bool { return c.Table.Name != table.Name })
	ours := slices.DeleteFunc(slices.Clone(all), func(c *nftables.Chain) bool { return !matches(pattern, c.Name) })
	if len(ours) == 0 {
		return nil
	}
	jumps := func(e expr.Any) bool {
		verdict, ok := e.(*expr.Verdict)
		return ok && matches(pattern, verdict.Chain)
	}
	for _, chain := range all {
		if matches(pattern, chain.Name) {
			continue
		}
		rules, err := conn.GetRules(table, chain)
		for _, rule := range rules {
			if slices.ContainsFunc(rule.Exprs, jumps) {
				err = errors.Join(err, conn.DelRule(rule), conn.Flush())
			}
		}
		if err != nil {
			return fmt.Errorf("chain %s: %w", chain.Name, err)
		}
	}
	for _, step := range []func(*nftables.Chain){conn.FlushChain, conn.DelChain} {
		for batch := range slices.Chunk(ours, batchSize) {
			for _, chain := range batch {
				step(chain)
			}
			if err := conn.Flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

// removeFromLegacyIptables needs the host's own command. A host that has tables there and no such command loses them at its next boot.
func removeFromLegacyIptables(chains *regexp.Regexp) error {
	ctx, cancel := context.WithTimeout(context.Background(), legacyTimeout)
	defer cancel()
	for command, list := range map[string]string{"iptables": "ip_tables_names", "ip6tables": "ip6_tables_names"} {
		if tables, _ := os.ReadFile("/proc/net/" + list); len(tables) == 0 || chains == nil {
			continue
		}
		if _, err := exec.LookPath(command + "-legacy-save"); err == nil {
			command += "-legacy"
		}
		saved, err := exec.CommandContext(ctx, command+"-save").Output()
		if errors.Is(err, exec.ErrNotFound) {
			continue
		} else if err != nil {
			return fmt.Errorf("run %s-save: %w", command, err)
		}
		if script := undoScript(string(saved), chains); script != "" {
			restore := exec.CommandContext(ctx, command+"-restore", "--noflush", "--wait")
			restore.Stdin = strings.NewReader(script)
			if out, err := restore.CombinedOutput(); err != nil {
				return fmt.Errorf("run %s-restore: %w: %s", command, err, strings.TrimSpace(string(out)))
			}
		}
	}
	return nil
}

// undoScript turns what iptables-save prints into the input of `iptables-restore --noflush` that removes some chains.
func undoScript(saved string, chains *regexp.Regexp) string {
	var script, flushes, jumps, removals strings.Builder
	var table string
	for line := range strings.Lines(saved) {
		words := strings.Fields(line)
		switch last := len(words) - 1; {
		case last < 0:
		case strings.HasPrefix(line, "*"):
			table = words[0]
		case strings.HasPrefix(line, ":") && matches(chains, words[0][1:]):
			fmt.Fprintf(&flushes, "%s - [0:0]\n", words[0])
			fmt.Fprintf(&removals, "-X %s\n", words[0][1:])
		// A jump to a chain is always the end of its line.
		case last >= 3 && words[0] == "-A" && !matches(chains, words[1]) && matches(chains, words[last]) &&
			(words[last-1] == "-j" || words[last-1] == "-g"):
			fmt.Fprintf(&jumps, "-D%s\n", strings.TrimPrefix(strings.TrimSpace(line), "-A"))
		case words[0] == "COMMIT":
			if removals.Len() > 0 {
				fmt.Fprintf(&script, "%s\n%s%s%sCOMMIT\n", table, &flushes, &jumps, &removals)
			}
			flushes.Reset()
			jumps.Reset()
			removals.Reset()
		}
	}
	return script.String()
}

func listSets(pattern *regexp.Regexp) ([]netlink.IPSetResult, error) {
	if pattern == nil {
		return nil, nil
	}
	sets, err := netlink.IpsetListAll()
	if err != nil && !lacksSubsystem(err) {
		return nil, fmt.Errorf("list the IP sets: %w", err)
	}
	return slices.DeleteFunc(sets, func(set netlink.IPSetResult) bool { return !matches(pattern, set.SetName) }), nil
}

func removeSets(pattern *regexp.Regexp) error {
	sets, err := listSets(pattern)
	// A large set is listed in several parts.
	for _, set := range slices.CompactFunc(sets, func(a, b netlink.IPSetResult) bool { return a.SetName == b.SetName }) {
		destroyErr := netlink.IpsetDestroy(set.SetName)
		// The kernel lets go of a deleted rule's set a moment later.
		for try := 0; destroyErr != nil && try < 20; try++ {
			time.Sleep(50 * time.Millisecond)
			destroyErr = netlink.IpsetDestroy(set.SetName)
		}
		if destroyErr != nil {
			return fmt.Errorf("destroy the IP set %s: %w; remove the rule that uses it", set.SetName, destroyErr)
		}
	}
	return err
}
