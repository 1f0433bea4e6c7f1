package config

import (
	"flag"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite schema_help.txt from docs/cluster-file.md")

// helpSections says which fields a heading of the reference describes. Any other heading is its own path.
var helpSections = map[string][]string{
	"Top level": {""},
	"Extras of apiServer, controllerManager, scheduler and etcd": {"apiServer", "etcd"},
	"bootstrapToken, certificates and rollout":                   {""},
	"components": {"components", "components.coredns", "components.kubeProxy", "components.cni"},
}

// keyAt returns the schemaKey of the field at a path with dots, or "" if there is none.
func keyAt(path string) (key string) {
	t := reflect.TypeFor[Cluster]()
	for name := range strings.SplitSeq(strings.Trim(path, "."), ".") {
		if t.Kind() == reflect.Slice {
			t = t.Elem()
		}
		if t.Kind() != reflect.Struct {
			return ""
		}
		key = schemaKey(t, name)
		var found bool
		if t, found = fieldsOf(t).find(name); !found {
			return ""
		}
	}
	return key
}

// What an editor shows for a field is its row in the reference, so the two cannot disagree.
func TestTheSchemasHelpIsTheReference(t *testing.T) {
	link, name := regexp.MustCompile(`\[([^\]]+)\]\([^)]+\)`), regexp.MustCompile("`([\\w.]+)`")
	help := map[string]string{}
	var sections, columns []string
	for line := range strings.Lines(referencePage(t)) {
		line = strings.TrimSpace(link.ReplaceAllString(line, "$1"))
		cells := strings.Split(strings.ReplaceAll(strings.Trim(line, "| "), "| |", "|  |"), " | ")
		switch heading := strings.TrimLeft(line, "# "); {
		case strings.HasPrefix(line, "##"):
			if sections = helpSections[heading]; sections == nil {
				sections = []string{heading}
			}
		case !strings.HasPrefix(line, "|"):
			columns = nil
		case cells[0] == "Field":
			columns = cells
		case len(cells) == len(columns) && !strings.Contains(line, "| See below"):
			text := strings.TrimSuffix(cells[len(cells)-1], ".") + "."
			for i := 1; i < len(cells)-1; i++ {
				if cells[i] != "" && !strings.EqualFold(cells[i], "required") {
					text += " " + columns[i] + ": " + cells[i] + "."
				}
			}
			for _, m := range name.FindAllStringSubmatch(strings.ReplaceAll(cells[0], "[]", ""), -1) {
				for _, section := range sections {
					if key := keyAt(section + "." + m[1]); key != "" {
						help[key] = text
					}
				}
			}
		}
	}
	var want strings.Builder
	for _, key := range slices.Sorted(maps.Keys(help)) {
		want.WriteString(key + "\t" + help[key] + "\n")
	}
	if *update {
		if err := os.WriteFile("schema_help.txt", []byte(want.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if schemaHelp != want.String() {
		t.Error("schema_help.txt is stale; run: make generate")
	}
}
