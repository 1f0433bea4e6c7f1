package render

import (
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/config"
)

// flags is a command line of "--name=value" arguments.
type flags []string

// flagName returns the name that an argument sets. Kubernetes reads "_" in a name as "-".
func flagName(arg string) string {
	name, _, _ := strings.Cut(arg, "=")
	return strings.ReplaceAll(strings.TrimLeft(name, "-"), "_", "-")
}

func (f flags) has(name string) bool {
	return slices.ContainsFunc(f, func(arg string) bool { return flagName(arg) == name })
}

// values returns each value that the flag is given, in order.
func (f flags) values(name string) []string {
	var values []string
	for _, arg := range f {
		if _, value, ok := strings.Cut(arg, "="); ok && flagName(arg) == name {
			values = append(values, value)
		}
	}
	return values
}

// items returns the elements of a flag that takes comma-separated lists.
func (f flags) items(name string) []string {
	var items []string
	for _, value := range f.values(name) {
		items = append(items, strings.FieldsFunc(value, func(r rune) bool { return r == ',' })...)
	}
	return items
}

// overriddenBy returns f followed by the user's arguments, which replace defaults of the same name.
func (f flags) overriddenBy(user flags) flags {
	return append(slices.DeleteFunc(slices.Clone(f), func(arg string) bool { return user.has(flagName(arg)) }), user...)
}

// extraFileIndex returns the index of the extra file that the user's flag names, or -1.
func extraFileIndex(extras config.Extras, flag string) int {
	paths := flags(extras.ExtraArgs).values(flag)
	if len(paths) == 0 {
		return -1
	}
	return slices.IndexFunc(extras.ExtraFiles, func(file config.File) bool { return extraDir+"/"+file.Name == paths[len(paths)-1] })
}
