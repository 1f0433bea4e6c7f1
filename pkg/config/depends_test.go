package config

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func dependent(name, fields string) string {
	return fmt.Sprintf("- {name: %s, manifest: '{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s}}', %s}\n", name, fields)
}

func TestADependencyThatCanNeverBeMetIsRefused(t *testing.T) {
	const at = "c.yaml:4: addons[0].dependsOn[0]: "
	web := dependent("web", "dependsOn: [database]")
	for name, c := range map[string]struct{ text, want string }{
		"a later addon": {web + dependent("database", ""), ""},
		"components":    {dependent("web", "dependsOn: [coredns, kube-proxy, cni]"), ""},
		"handed over":   {web + dependent("database", "enable: false, keep: true"), ""},
		"both disabled": {dependent("web", "dependsOn: [database], enable: false") + dependent("database", "enable: false"), ""},
		"misspelt":      {web + dependent("databases", ""), at + `there is no addon or component "database"; did you mean "databases"?`},
		"disabled":      {web + dependent("database", "enable: false"), at + "addon web needs database, which is disabled"},
		"no flags":      {dependent("web", "dependsOn: [aggregation]"), at + "addon web needs aggregation, which is disabled"},
		"no network":    {dependent("web", "dependsOn: [cni]") + "network: {provider: none}", at + "network.provider is none"},
		"itself":        {dependent("web", "dependsOn: [web]"), at + "…(web -> web)"},
		"a cycle": {
			web + dependent("database", "dependsOn: [disks]") + dependent("disks", "dependsOn: [database]"),
			"c.yaml:6: addons[2].dependsOn[0]: …(database -> disks -> database)",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if c.want == "" {
				mustLoad(t, minimal+"addons:\n"+c.text)
				return
			}
			_, err := loadWith(minimal+"addons:\n"+c.text, nil)
			wantErrors(t, err, c.want)
		})
	}
}

func TestADependencyCannotBeSwitchedOff(t *testing.T) {
	c := mustLoad(t, minimal+"addons:\n"+dependent("web", "dependsOn: [coredns]"))
	if _, err := c.Switched("coredns", Toggle{}); err == nil || !strings.Contains(err.Error(), "addon web needs coredns") {
		t.Errorf("got %v", err)
	}
}

func TestDependenciesLoadExactlyIfSomeOrderMeetsThem(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names, text := []string{"a", "b", "c", "d", "e", "f"}, minimal+"addons:\n"
		needs := map[string][]string{}
		for _, name := range names {
			needs[name] = rapid.SliceOfN(rapid.SampledFrom(names), 0, rapid.IntRange(0, 2).Draw(t, "most")).Draw(t, name)
			text += dependent(name, "dependsOn: ["+strings.Join(needs[name], ", ")+"]")
		}
		for range names {
			for _, name := range names {
				waits := false
				for _, needed := range needs[name] {
					_, left := needs[needed]
					waits = waits || left
				}
				if !waits {
					delete(needs, name)
				}
			}
		}
		if _, err := loadWith(text, nil); (err == nil) != (len(needs) == 0) {
			t.Fatalf("%v never get their turn, and the error is %v", needs, err)
		}
	})
}
