package takeover

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/eyewall-k8s/eyewall/pkg/config"
)

const (
	// statedFields are written even where they have their defaults, since they can never change or a default follows others.
	statedFields = "apiVersion kind name kubernetesVersion network.podCIDR network.serviceCIDR network.domain components.kubeProxy.mode"
	// wholeFields are the user's own objects, in which an empty value has a meaning.
	wholeFields = "config patches labels extraEnv resources content defaultTaint localProxy enable"
)

// fileOf writes those of a config's fields that differ from the defaults. It picks lines from the whole file, whose
// writer knows how to spell any text.
func fileOf(c *config.Cluster, comments map[string]string, tool string) []byte {
	whole := c.YAML()
	w := &fileWriter{lines: strings.SplitAfter(string(whole), "\n"), comments: comments}
	header := "# Read from a running " + tool + " cluster by `controlplane-d adopt --plan`. What it does not state has Eyewall's default.\n"
	return []byte(header + w.mapping(parse(whole), parse(defaults().YAML()), "", len(w.lines)+1))
}

func parse(file []byte) *yaml.Node {
	var document yaml.Node
	if err := yaml.Unmarshal(file, &document); err != nil {
		panic(fmt.Sprintf("takeover: a Cluster's own YAML does not parse: %v", err))
	}
	return document.Content[0]
}

type fileWriter struct {
	lines    []string
	comments map[string]string
}

// text returns the lines from start up to end, counted from 1.
func (w *fileWriter) text(start, end int) string { return strings.Join(w.lines[start-1:end-1], "") }

// commented puts the comment of a path above its text.
func (w *fileWriter) commented(path, text string) string {
	if comment := w.comments[path]; comment != "" && text != "" {
		return text[:len(text)-len(strings.TrimLeft(text, " "))] + "# " + comment + "\n" + text
	}
	return text
}

// mapping returns the entries of n that are worth stating. usual holds their defaults, and end is the line after the last.
func (w *fileWriter) mapping(n, usual *yaml.Node, prefix string, end int) (kept string) {
	for i := 0; i < len(n.Content); i += 2 {
		key, value, next := n.Content[i], n.Content[i+1], end
		if i+2 < len(n.Content) {
			next = n.Content[i+2].Line
		}
		path, standard, whole := prefix+key.Value, member(usual, key.Value), among(wholeFields, key.Value)
		text := w.text(key.Line, next)
		switch {
		case among(statedFields, path), strings.HasPrefix(strings.TrimLeft(text, " "), "- "):
		case standard != nil && equal(value, standard), standard == nil && isEmpty(value, whole):
			text = ""
		case whole || len(value.Content) == 0:
		case value.Kind == yaml.MappingNode:
			text = w.under(key, w.mapping(value, standard, path+".", next))
		default:
			text = w.under(key, w.sequence(value, path+".", next))
		}
		kept += w.commented(path, text)
	}
	return kept
}

func (w *fileWriter) under(key *yaml.Node, body string) string {
	if body == "" {
		return ""
	}
	return w.text(key.Line, key.Line+1) + body
}

func (w *fileWriter) sequence(n *yaml.Node, prefix string, end int) (kept string) {
	for i, item := range n.Content {
		next := end
		if i+1 < len(n.Content) {
			next = n.Content[i+1].Line
		}
		name, text := item.Value, w.text(item.Line, next)
		if item.Kind == yaml.MappingNode {
			name = item.Content[1].Value
			text = w.mapping(item, nil, prefix+name+".", next)
		}
		kept += w.commented(prefix+name, text)
	}
	return kept
}

func member(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; mapping != nil && i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	return nil
}

// equal leaves mappings with entries to be judged one by one, since some of those are always stated.
func equal(a, b *yaml.Node) bool { return a.Value == b.Value && len(a.Content)+len(b.Content) == 0 }

// isEmpty takes false and "" for empty too, unless they are a field's whole meaning.
func isEmpty(n *yaml.Node, whole bool) bool {
	if n.Kind == yaml.ScalarNode {
		return !whole && (n.Value == "" || n.Tag == "!!bool" && n.Value == "false")
	}
	return len(n.Content) == 0
}
