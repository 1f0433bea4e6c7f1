package predecessor

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/corefile"
)

var (
	comment = regexp.MustCompile(`#.*`)
	// readsFile matches what makes CoreDNS open a file that only the old pods have.
	readsFile = regexp.MustCompile(`(?m)^\s*(?:import\s+\S*[/*.]|(?:file|auto|dnssec|sign|root|geoip)\b|` +
		`hosts\s+\S*/|(?:tls|kubeconfig|credentials)\s+\S*/|forward\s+\S+\s+/)`)
	// plainForward matches one to which kubeadm's limit is the only option.
	plainForward = regexp.MustCompile(`^forward \. ([^{}]+?)(?: \{ max_concurrent 1000 \})?$`)
)

// spelling is the same for two entries that differ only in their layout and comments.
func spelling(e corefile.Entry) string {
	return strings.Join(strings.Fields(comment.ReplaceAllString(e.Text, "")), " ")
}

// splitCorefile returns the directives of the main server block, and all other blocks.
func splitCorefile(text string) (directives, others []corefile.Entry, ok bool) {
	blocks, err := corefile.Split(text)
	if err != nil {
		return nil, nil, false
	}
	for _, block := range blocks {
		if !block.Block || len(block.Words) > 1 || !slices.Contains([]string{".", ".:53", ":53", "dns://.", "dns://.:53"}, block.Words[0]) {
			others = append(others, block)
			continue
		}
		directives, err = corefile.Split(block.Text[strings.Index(block.Text, "{")+1 : strings.LastIndex(block.Text, "}")])
		ok = err == nil
	}
	return directives, others, ok
}

// stock reports whether kubeadm, Typhoon or Eyewall writes a directive like this. Each does the job of the others' of its name.
func stock(e corefile.Entry, domain string) bool {
	kubernetes := "kubernetes " + domain + " in-addr.arpa ip6.arpa { pods insecure fallthrough in-addr.arpa ip6.arpa"
	return slices.Contains([]string{
		"errors", "ready", "loop", "reload", "loadbalance", "health", "health { lameduck 5s }", "log . { class error }", "prometheus :9153",
		kubernetes + " }", kubernetes + " ttl 30 }",
		"forward . /etc/resolv.conf", "forward . /etc/resolv.conf { max_concurrent 1000 }",
		"cache 30", fmt.Sprintf("cache 30 { disable success %s disable denial %[1]s }", domain),
	}, spelling(e))
}

// resolvers returns those of a directive that components.coredns.forward can stand for.
func resolvers(e corefile.Entry) []string {
	match := plainForward.FindStringSubmatch(spelling(e))
	if match == nil {
		return nil
	}
	list := strings.Fields(match[1])
	for i, text := range list {
		if resolver, err := netip.ParseAddrPort(text); err == nil && resolver.Port() == 53 {
			list[i] = resolver.Addr().String()
		} else if _, bare := netip.ParseAddr(text); err != nil && bare != nil {
			return nil
		}
	}
	return list
}

func label(e corefile.Entry) string {
	if e.IsServer() {
		return fmt.Sprintf("the Corefile's block %.80s", e.Words[0])
	}
	return fmt.Sprintf("the Corefile's directive %.80s", e.Words[0])
}

const unreadable = "the Corefile has no server block for all names that Eyewall can read, so none of it is kept"

func carryCorefile(text, domain string) (settings config.CoreDNSSettings, losses []string) {
	directives, others, ok := splitCorefile(text)
	if !ok {
		return settings, []string{unreadable}
	}
	for _, e := range slices.Concat(directives, others) {
		switch {
		case stock(e, domain):
		case slices.Contains([]string{"bind", "health", "kubernetes", "prometheus", "ready"}, e.Words[0]):
			losses = append(losses, label(e)+" loses its options, since Eyewall writes that one")
		case readsFile.MatchString(strings.ReplaceAll(e.Text, "/etc/resolv.conf", "")):
			losses = append(losses, label(e)+" goes, since it reads a file; add it to extraConfig, and mount the file with a patch")
		case resolvers(e) != nil:
			settings.Forward = resolvers(e)
		default:
			settings.ExtraConfig += e.Text + "\n"
		}
	}
	return settings, append(losses, gains(directives)...)
}

// gains names the directives of Eyewall's that an operator has taken out, and that change what CoreDNS answers.
func gains(directives []corefile.Entry) (lines []string) {
	for _, name := range []string{"forward", "cache", "loop", "loadbalance"} {
		if !slices.ContainsFunc(directives, func(e corefile.Entry) bool { return e.Words[0] == name }) {
			lines = append(lines, "the Corefile gains the directive "+name)
		}
	}
	return lines
}

// CorefileChanges names what an operator has made of the old Corefile, and the next one does not keep.
func CorefileChanges(old, next string) (lines []string) {
	directives, others, ok := splitCorefile(old)
	if !ok {
		return []string{unreadable}
	}
	nextDirectives, nextOthers, _ := splitCorefile(next)
	kept, domain := slices.Concat(nextDirectives, nextOthers), ""
	for _, e := range nextDirectives {
		if e.Words[0] == "kubernetes" && len(e.Words) > 1 {
			domain = e.Words[1]
		}
	}
	for _, e := range slices.Concat(directives, others) {
		alike := func(other corefile.Entry) bool {
			return spelling(other) == spelling(e) || resolvers(e) != nil && slices.Equal(resolvers(e), resolvers(other)) ||
				other.Words[0] == e.Words[0] && stock(e, domain) && stock(other, domain)
		}
		switch {
		case slices.ContainsFunc(kept, alike):
		case slices.ContainsFunc(kept, func(other corefile.Entry) bool { return other.Words[0] == e.Words[0] }):
			lines = append(lines, label(e)+" changes")
		default:
			lines = append(lines, label(e)+" goes")
		}
	}
	return append(lines, gains(directives)...)
}
