// Package fieldpath reads, prints and follows the paths by which an addon's ignore names fields, such as
// spec.containers[web].image, data[tls.crt] and webhooks[*].failurePolicy.
package fieldpath

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Path leads from the top of an object to a field.
type Path []Step

// Step is a key of a map, or the name or the index of an item of a list.
type Step struct {
	Name string
	// Every stands for each key or item.
	Every bool
	// Item says that the step is known to be into a list, which only an object can tell.
	Item bool
}

var (
	// word can follow a dot, and bare can stand in brackets without quotes.
	word = regexp.MustCompile(`^[\w/$@:-]+`)
	bare = regexp.MustCompile(`^[\w/$@:.-]+`)
)

func is(pattern *regexp.Regexp, text string) bool {
	return text != "" && pattern.FindString(text) == text
}

// Parse reads a path. Its errors do not quote the text.
func Parse(text string) (Path, error) {
	var path Path
	for rest := "." + text; rest != ""; {
		var step Step
		var err error
		switch rest[0] {
		case '.':
			step.Name = word.FindString(rest[1:])
			if rest = rest[1+len(step.Name):]; step.Name == "" {
				return nil, errors.New("lacks a key at its start or after a dot; write one such as spec.replicas, and [*] for every key or item")
			}
		case '[':
			if step, rest, err = parseBrackets(rest[1:]); err != nil {
				return nil, err
			}
		default:
			return nil, errors.New(`has a character that a key cannot; join keys with dots, and quote an odd one, as in data["a b"]`)
		}
		path = append(path, step)
	}
	return path, nil
}

func parseBrackets(text string) (step Step, rest string, err error) {
	written := bare.FindString(text)
	step.Name = written
	if strings.HasPrefix(text, "*") {
		written, step.Every = "*", true
	} else if quoted, err := strconv.QuotedPrefix(text); err == nil && text[0] == '"' {
		written = quoted
		step.Name, _ = strconv.Unquote(quoted) // QuotedPrefix has checked it.
	}
	rest, closed := strings.CutPrefix(text[len(written):], "]")
	if written == "" || !closed {
		return Step{}, "", errors.New(`has brackets that cannot be read; write [NAME], [0], [*] or ["ANY KEY"]`)
	}
	return step, rest, nil
}

// String returns the path as Parse reads it.
func (p Path) String() string {
	var text strings.Builder
	for _, step := range p {
		switch {
		case step.Every:
			text.WriteString("[*]")
		case !step.Item && is(word, step.Name):
			text.WriteString("." + step.Name)
		case is(bare, step.Name):
			text.WriteString("[" + step.Name + "]")
		default:
			text.WriteString("[" + strconv.Quote(step.Name) + "]")
		}
	}
	return strings.TrimPrefix(text.String(), ".")
}

// Identifies reports whether the path names, or takes in, a field by which Kubernetes or Eyewall knows an object.
// The labels as a whole do not count, since Eyewall's own is set whatever is ignored.
func (p Path) Identifies() bool {
	if p[0].Name != "metadata" {
		return p[0].Name == "apiVersion" || p[0].Name == "kind"
	}
	if len(p) == 1 || !slices.Contains([]string{"labels", "annotations", "finalizers", "ownerReferences"}, p[1].Name) {
		return true
	}
	return p[1].Name == "labels" && p[2:].dotted() == "eyewall.io/addon"
}

func (p Path) dotted() string {
	names := make([]string, len(p))
	for i, step := range p {
		names[i] = step.Name
	}
	return strings.Join(names, ".")
}

func (p Path) with(step Step) Path { return append(slices.Clip(p), step) }
