// Package kustomization builds a kustomization as `kubectl kustomize` does.
package kustomization

import (
	"errors"
	"regexp"
	"strings"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// Build returns the objects of the kustomization in dir as one YAML stream. It runs no plugin and no Helm.
func Build(dir string) (string, error) {
	options := krusty.MakeDefaultOptions()
	// The library would keep the order of the files. The command sorts, unless the kustomization has sortOptions.
	options.Reorder = krusty.ReorderOptionUnspecified
	objects, err := krusty.MakeKustomizer(options).Run(filesys.MakeFsOnDisk(), dir)
	if err != nil {
		return "", withoutContent(err)
	}
	manifest, err := objects.AsYaml()
	if err != nil {
		return "", withoutContent(err)
	}
	return string(manifest), nil
}

// quotations match where the library's errors print a generator, a patch or a whole object, any of which may hold a secret.
// The groups are what stays.
var quotations = []*regexp.Regexp{
	regexp.MustCompile(`(?s)(literal sources ).*(, expected key=value)`),
	regexp.MustCompile(`(?s)(for generator |from generator )&?\{.*\}(: )`),
	regexp.MustCompile("(?s)(with config: )`.*`(: )"),
	regexp.MustCompile(`(?s)(line )\[[\d ]*\]( has invalid utf8 bytes).*`),
	regexp.MustCompile(`(?s)(JSON patch |JSON patch from )\[patch: .*()`),
	regexp.MustCompile(`(?s)(in object |\[patch: |patch and path in\s|at the same time\s|Patch=|JsonOp=|specify a target for patch |` +
		`decoding \[|resource, found \d+ in |node contents:\s|map\[string\]interface \{\}|map\[interface \{\}\]interface \{\}).*()`),
	regexp.MustCompile("(cannot unmarshal !!\\w+ )`[^`]*`()"),
}

func withoutContent(err error) error {
	text := err.Error()
	if strings.Contains(text, "must specify --enable-helm") {
		return errors.New("it has helmCharts, which are not rendered here; make each an addon with chart")
	}
	if strings.HasPrefix(text, "map[string]interface") {
		return errors.New("an object has a key that is not text; quote it, or if {{ }} is a placeholder, render the template first")
	}
	for _, quotation := range quotations {
		text = quotation.ReplaceAllString(text, "${1}(hidden)${2}")
	}
	return errors.New(strings.Join(strings.Fields(text), " "))
}
