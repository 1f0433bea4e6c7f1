package preflight

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"

	"github.com/eyewall-k8s/eyewall/pkg/config"
)

// closedChain drops what none of its rules accepts.
type closedChain struct {
	// command is the iptables that keeps it, or empty for nftables' own.
	command     string
	family      nftables.TableFamily
	table, name string
	forwards    bool
}

// plainName is a name that a command can carry as it is.
var plainName = regexp.MustCompile(`^[a-zA-Z][\w.-]*$`)

// plainFirewall looks for a default that drops packets, such as Docker's for forwarded ones.
func (h host) plainFirewall(ctx context.Context, k kernel) Result {
	if h.path("/") != "/" {
		return ok("not checked beneath another root")
	}
	closed := closedInLegacy(ctx)
	// Asking would load the module.
	if s, _ := k.supportsAll(nfTables()); s == present {
		inNftables, err := closedInNftables()
		if err != nil {
			return ok("not checked: " + err.Error())
		}
		closed = append(closed, inNftables...)
	}
	var details, commands []string
	for _, chain := range closed {
		// flannel and Cilium add rules of their own to iptables' chain, and no other provider is ours to judge.
		provider := config.Provider(h.Provider)
		if chain.forwards && provider != config.Routed && (chain.command != "" || provider != config.Flannel && provider != config.Cilium) {
			continue
		}
		if chain.family != nftables.TableFamilyINet && !slices.Contains(h.families(), chain.family) {
			continue
		}
		kind := map[bool]string{true: "forwarded", false: "incoming"}[chain.forwards]
		details = append(details, fmt.Sprintf("%s packets are dropped by default in %s/%s", kind, chain.table, chain.name))
		commands = append(commands, h.open(chain)...)
	}
	switch {
	case len(details) == 0:
		return ok("no nftables chain drops the cluster's packets by default, and neither firewalld nor ufw is on")
	case len(commands) == 0:
		return warning(strings.Join(details, "; "),
			"unless a rule there does so already, accept the pod range; `nodelet preflight -f cluster.yaml` prints the commands")
	}
	r := h.advise("", strings.Join(details, "; "), commands)
	r.Fix += "\n# Also put these where this host loads its rules from at boot."
	return r
}

// open returns the commands that let the cluster's packets through a chain.
func (h host) open(c closedChain) (commands []string) {
	family := map[nftables.TableFamily]string{
		nftables.TableFamilyIPv4: "ip", nftables.TableFamilyIPv6: "ip6", nftables.TableFamilyINet: "inet",
	}
	if !plainName.MatchString(c.table) || !plainName.MatchString(c.name) {
		return nil
	}
	accept := func(inIptables, inNftables string) {
		if c.command != "" {
			commands = append(commands, fmt.Sprintf("%s -I %s %s -j ACCEPT", c.command, c.name, inIptables))
		} else {
			commands = append(commands, fmt.Sprintf("nft insert rule %s %s %s %s accept", family[c.family], c.table, c.name, inNftables))
		}
	}
	for _, p := range h.openPorts() {
		if !c.forwards {
			accept(fmt.Sprintf("-p %s --dport %d", p.protocol, p.number), fmt.Sprintf("%s dport %d", p.protocol, p.number))
		}
	}
	for _, prefix := range h.PodRanges {
		own := map[bool]nftables.TableFamily{true: nftables.TableFamilyIPv4, false: nftables.TableFamilyIPv6}[prefix.Addr().Is4()]
		if c.family != own && c.family != nftables.TableFamilyINet {
			continue
		}
		if accept("-s "+prefix.String(), family[own]+" saddr "+prefix.String()); c.forwards {
			accept("-d "+prefix.String(), family[own]+" daddr "+prefix.String())
		}
	}
	return commands
}

func closedInNftables() (closed []closedChain, err error) {
	conn := &nftables.Conn{}
	chains, err := conn.ListChains()
	for _, chain := range chains {
		table := chain.Table
		if chain.Hooknum == nil || *chain.Hooknum != *nftables.ChainHookForward && *chain.Hooknum != *nftables.ChainHookInput ||
			!slices.Contains([]nftables.TableFamily{nftables.TableFamilyIPv4, nftables.TableFamilyIPv6, nftables.TableFamilyINet}, table.Family) {
			continue
		}
		if chain.Policy == nil || *chain.Policy != nftables.ChainPolicyDrop {
			if rules, _ := conn.GetRules(table, chain); len(rules) == 0 || !dropsAll(rules[len(rules)-1]) {
				continue
			}
		}
		found := closedChain{family: table.Family, table: table.Name, name: chain.Name, forwards: *chain.Hooknum == *nftables.ChainHookForward}
		if table.Name == "filter" && (chain.Name == "INPUT" || chain.Name == "FORWARD") {
			commands := map[nftables.TableFamily]string{nftables.TableFamilyIPv4: "iptables", nftables.TableFamilyIPv6: "ip6tables"}
			found.command = commands[table.Family]
		}
		closed = append(closed, found)
	}
	return closed, err
}

// dropsAll reports whether a rule drops or rejects with no condition, as the last of a chain does in some clouds' images.
func dropsAll(rule *nftables.Rule) (drops bool) {
	for _, e := range rule.Exprs {
		switch e := e.(type) {
		case *expr.Counter, *expr.Log:
		case *expr.Reject:
			drops = true
		case *expr.Verdict:
			drops = e.Kind == expr.VerdictDrop
		case *expr.Target:
			drops = e.Name == "REJECT"
		default:
			return false
		}
	}
	return drops
}

func closedInLegacy(ctx context.Context) (closed []closedChain) {
	for _, kind := range []struct {
		family        nftables.TableFamily
		command, list string
	}{{nftables.TableFamilyIPv4, "iptables-legacy", "ip_tables_names"}, {nftables.TableFamilyIPv6, "ip6tables-legacy", "ip6_tables_names"}} {
		// Asking for a table that is not there would make it.
		if !slices.Contains(strings.Fields(readText("/proc/net/"+kind.list)), "filter") {
			continue
		}
		rules := ask(ctx, kind.command, "--wait", "-S")
		for _, name := range []string{"INPUT", "FORWARD"} {
			if slices.ContainsFunc([]string{"-P %s DROP\n", "-A %s -j DROP\n", "-A %s -j REJECT"}, func(form string) bool {
				return strings.Contains(rules, fmt.Sprintf(form, name))
			}) {
				closed = append(closed, closedChain{kind.command, kind.family, "filter", name, name == "FORWARD"})
			}
		}
	}
	return closed
}
