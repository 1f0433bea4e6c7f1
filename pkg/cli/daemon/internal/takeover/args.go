package takeover

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// flag is one setting on a command line. One that was given alone has the value true.
type flag struct{ name, value string }

func (f flag) String() string { return "--" + f.name + "=" + f.value }

type flags []flag

// parseFlags reads the arguments after a program's name, in each of the spellings that the programs take.
func parseFlags(args []string) flags {
	var parsed flags
	for i := 0; i < len(args); i++ {
		name, value, valued := strings.Cut(args[i], "=")
		name = strings.TrimLeft(strings.ReplaceAll(name, "_", "-"), "-")
		switch {
		case name == "" || !strings.HasPrefix(args[i], "-"):
			continue // Kubernetes' programs do not start with a stray word.
		case valued:
		case i+1 < len(args) && !strings.HasPrefix(args[i+1], "--") && !isShorthand(args[i+1]):
			i++
			value = args[i]
		default:
			value = "true"
		}
		parsed = append(parsed, flag{name, value})
	}
	return parsed
}

// isShorthand tells -v=2 from values such as - and -1.
func isShorthand(arg string) bool { return len(arg) > 1 && arg[0] == '-' && arg[1] > '9' }

// mainContainer returns the container that runs a pod's program.
func mainContainer(pod *corev1.Pod, program string) *corev1.Container {
	i := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == program })
	return &pod.Spec.Containers[max(i, 0)]
}

// flagsOf returns a container's flags. It is empty for one that is started through another program.
func flagsOf(c *corev1.Container) flags {
	if len(c.Command) == 0 {
		return parseFlags(c.Args)
	}
	return parseFlags(slices.Concat(c.Command[1:], c.Args))
}

func (f flags) values(name string) []string {
	var values []string
	for _, one := range f {
		if one.name == name {
			values = append(values, one.value)
		}
	}
	return values
}

// value returns the last value of a flag, or "".
func (f flags) value(name string) string {
	values := append([]string{""}, f.values(name)...)
	return values[len(values)-1]
}

func (f flags) has(name string) bool { return len(f.values(name)) > 0 }

// items returns the elements of a flag that takes lists.
func (f flags) items(name string) []string {
	return strings.FieldsFunc(strings.Join(f.values(name), ","), func(r rune) bool { return r == ',' })
}

// names returns each flag's name once, in order.
func (f flags) names() []string {
	var names []string
	for _, one := range f {
		if !slices.Contains(names, one.name) {
			names = append(names, one.name)
		}
	}
	return names
}

func (f flags) without(names ...string) flags {
	return slices.DeleteFunc(slices.Clone(f), func(one flag) bool { return slices.Contains(names, one.name) })
}

func (f flags) strings() []string {
	var args []string
	for _, one := range f {
		args = append(args, one.String())
	}
	return args
}

// among reports whether a list with spaces between its names has one. A name that ends in * is a prefix.
func among(list, name string) bool {
	return slices.ContainsFunc(strings.Fields(list), func(pattern string) bool {
		prefix, wild := strings.CutSuffix(pattern, "*")
		return pattern == name || wild && strings.HasPrefix(name, prefix)
	})
}

func (h *Host) name() string { return h.Node.Name }

// addresses returns the Node's first internal address of each family.
func (h *Host) addresses() []netip.Addr {
	var found []netip.Addr
	for _, a := range h.Node.Status.Addresses {
		addr, err := netip.ParseAddr(a.Address)
		sameFamily := func(other netip.Addr) bool { return other.Is4() == addr.Is4() }
		if err == nil && a.Type == corev1.NodeInternalIP && !slices.ContainsFunc(found, sameFamily) {
			found = append(found, addr)
		}
	}
	return found
}

// has reports whether text is one of the host's addresses.
func (h *Host) has(text string) bool {
	addr, err := netip.ParseAddr(text)
	return err == nil && slices.Contains(h.addresses(), addr)
}

// flagsOf returns a container's flags, with the host's address and name in place of the variables that stand for them.
func (h *Host) flagsOf(c *corev1.Container) flags {
	var pairs []string
	for _, env := range c.Env {
		if env.ValueFrom == nil || env.ValueFrom.FieldRef == nil {
			continue
		}
		switch field := env.ValueFrom.FieldRef.FieldPath; {
		case field == "spec.nodeName":
			pairs = append(pairs, "$("+env.Name+")", h.name())
		case among("status.podIP status.hostIP", field) && len(h.addresses()) > 0:
			pairs = append(pairs, "$("+env.Name+")", h.addresses()[0].String())
		}
	}
	args, replacer := flagsOf(c), strings.NewReplacer(pairs...)
	for i := range args {
		args[i].value = replacer.Replace(args[i].value)
	}
	return args
}
