package config

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

// Set returns live with PATH=VALUE assignments applied in order, checked as Load checks a change.
//
// PATH has dots between its steps. An item of a list goes by its index, as in nodePools[0], or by
// its name, as in nodePools.gpu; a new name or the next index adds an item. VALUE is YAML, except
// that a text field takes it as it is and a list takes a lone value as its one item. The value
// null resets a field to its default, and removes an item or a key.
func Set(live *Cluster, assignments []string) (*Cluster, error) {
	l := newLoader(Options{Live: live})
	root := live.tree()
	forgetPositions(root)
	for _, assignment := range assignments {
		path, value, ok := strings.Cut(assignment, "=")
		var err error
		switch {
		case !ok || path == "":
			err = errors.New("is not an assignment; write PATH=VALUE, such as rollout.timeout=10m")
		case !utf8.ValidString(assignment) || len(assignment) > MaxFileSize:
			err = errors.New("the value is not UTF-8 text, or is too large; give plain text")
		default:
			_, err = assign(root, reflect.TypeFor[Cluster](), splitPath(path), value)
		}
		if err != nil {
			l.add(document.Problem{Path: document.Child("", path), Message: err.Error()})
		}
	}
	dropInheritedForgetAfter(root, live)
	c, err := l.load(root)
	errs, _ := errors.AsType[Errors](err)
	for i := range errs {
		errs[i].Field = withItemName(root, errs[i].Field)
	}
	return c, err
}

// Replace checks a whole config, such as a past one, as a change to live. The result keeps the release of next.
func Replace(live, next *Cluster) (*Cluster, error) {
	root := next.tree()
	forgetPositions(root)
	l := newLoader(Options{Live: live})
	l.release = next.Release
	return l.load(root)
}

// withItemName turns addons[1].manifest into addons.NAME.manifest, since there is no file to count items in.
func withItemName(root *yaml.Node, path string) string {
	listPath, rest, _ := strings.Cut(path, "[")
	number, rest, _ := strings.Cut(rest, "]")
	list := document.Get(root, strings.Split(listPath, ".")...)
	if i, err := strconv.Atoi(number); err == nil && list != nil && i >= 0 && i < len(list.Content) {
		if name := document.Scalar(list.Content[i], "name"); name != "" {
			return document.Child(listPath, name) + rest
		}
	}
	return path
}

// pathStep is a step in brackets, with or without quotes, or a run of characters up to an unescaped dot.
var pathStep = regexp.MustCompile(`\["([^"]*)"\]|\[([^\]]*)\]|((?:\\\.|[^.\[])+)|\[`)

func splitPath(path string) []string {
	var steps []string
	for _, m := range pathStep.FindAllStringSubmatch(strings.TrimSpace(path), -1) {
		step := m[1] + m[2] + strings.ReplaceAll(m[3], `\.`, ".")
		// An index keeps its brackets, which tell it from an item whose name is a number.
		if _, err := strconv.Atoi(m[2]); err == nil || step == "" {
			step = m[0]
		}
		steps = append(steps, step)
	}
	if len(steps) == 0 {
		return []string{path}
	}
	return steps
}

// assign returns n, which may be nil, with the value at the end of steps. A nil result means absent.
func assign(n *yaml.Node, t reflect.Type, steps []string, value string) (*yaml.Node, error) {
	t = indirect(t)
	switch {
	case len(steps) == 0:
		return parseValue(t, value)
	case selfDecoding(t):
	case t.Kind() == reflect.Struct:
		known := fieldsOf(t)
		child, ok := known.find(steps[0])
		if !ok {
			return nil, fmt.Errorf("unknown field %s; %s", shown(steps[0]), suggest(steps[0], known.names()))
		}
		return assignKey(n, steps[0], child, steps[1:], value)
	case t.Kind() == reflect.Map:
		// No map holds structs, so the rest of the path is one key, dots and all.
		return assignKey(n, strings.Join(steps, "."), t.Elem(), nil, value)
	case t.Kind() == reflect.Slice:
		return assignItem(n, t.Elem(), steps, value)
	}
	return nil, fmt.Errorf("%s is beneath a field that holds a single value; end the path before it", shown(steps[0]))
}

func assignKey(n *yaml.Node, key string, t reflect.Type, steps []string, value string) (*yaml.Node, error) {
	child, err := assign(document.Get(n, key), t, steps, value)
	if err != nil || child == nil && n == nil {
		return nil, err
	}
	if n == nil || n.Kind != yaml.MappingNode {
		n = document.Mapping()
	}
	document.Put(n, key, child)
	return n, nil
}

func assignItem(list *yaml.Node, t reflect.Type, steps []string, value string) (*yaml.Node, error) {
	if list == nil || list.Kind != yaml.SequenceNode {
		list = document.List()
	}
	index, name, steps, err := findItem(list, t, steps)
	if err != nil {
		return nil, err
	}
	var item *yaml.Node
	if index < len(list.Content) {
		item = list.Content[index]
	} else if value == "null" {
		return nil, errors.New("there is no such item to reset or remove; `ctl config get` shows the list")
	}
	if item, err = assign(item, t, steps, value); err != nil {
		return nil, err
	}
	if item == nil {
		list.Content = slices.Delete(list.Content, index, min(index+1, len(list.Content)))
		return list, nil
	}
	if name != "" && item.Kind == yaml.MappingNode && document.Get(item, "name") == nil {
		document.Put(item, "name", document.String(name))
	}
	list.Content = slices.Replace(list.Content, index, min(index+1, len(list.Content)), item)
	return list, nil
}

// findItem reads an index or a name from the front of steps. A new item has the list's length as its index.
func findItem(list *yaml.Node, t reflect.Type, steps []string) (index int, name string, rest []string, err error) {
	var known fields
	if t.Kind() == reflect.Struct {
		known = fieldsOf(t)
	}
	_, named := known.find("name")
	if index, err := strconv.Atoi(strings.Trim(steps[0], "[]")); err == nil && (!named || steps[0][0] == '[') {
		if index < 0 || index > len(list.Content) {
			return 0, "", nil, fmt.Errorf("the list has %d item(s); use an index from 0 to %[1]d, where %[1]d adds one", len(list.Content))
		}
		return index, "", steps[1:], nil
	}
	if !named {
		return 0, "", nil, errors.New("the items of this list have no names; use an index, as in [0], or set the whole list")
	}
	// Only the names of files and registries have dots. One runs up to a last step that is a field.
	end := 1
	if t == reflect.TypeFor[File]() || t == reflect.TypeFor[Registry]() {
		end = len(steps)
		if _, isField := known.find(steps[end-1]); isField && end > 1 {
			end--
		}
	}
	name = strings.Join(steps[:end], ".")
	index = slices.IndexFunc(list.Content, func(item *yaml.Node) bool { return document.Scalar(item, "name") == name })
	if index < 0 {
		index = len(list.Content)
	}
	return index, name, steps[end:], nil
}

// parseValue returns nil for null.
func parseValue(t reflect.Type, value string) (*yaml.Node, error) {
	trimmed := strings.TrimSpace(value)
	isList := t.Kind() == reflect.Slice && !selfDecoding(t)
	switch {
	case value == "null":
		return nil, nil
	case t.Kind() == reflect.String:
		return document.String(value), nil
	case isList && trimmed == "":
		return document.List(), nil
	case isList && !strings.HasPrefix(trimmed, "[") && !strings.HasPrefix(trimmed, "- "):
		item, err := parseValue(indirect(t.Elem()), value)
		if item == nil {
			return nil, err
		}
		return document.List(item), nil
	}
	docs, problems := document.Parse(document.Normalize(value), document.Options{MaxValues: maxValues})
	switch {
	case len(problems) > 0:
		return nil, fmt.Errorf("in the value: %w", Error{Field: problems[0].Path, Message: problems[0].Message})
	case len(docs) != 1:
		// An unset shell variable must not reset a field.
		return nil, errors.New("needs one value; give it one, or write null for the default")
	}
	forgetPositions(docs[0])
	return docs[0], nil
}

// forgetPositions keeps line numbers out of errors, since the user has no file to look them up in.
func forgetPositions(n *yaml.Node) {
	n.Line, n.Column = 0, 0
	for _, child := range n.Content {
		forgetPositions(child)
	}
}

// dropInheritedForgetAfter lets ephemeral=false stand alone, where the leftover forgetAfter would be refused.
func dropInheritedForgetAfter(root *yaml.Node, live *Cluster) {
	pools := document.Get(root, "nodePools")
	if pools == nil {
		return
	}
	for _, n := range pools.Content {
		was, _ := live.Pool(document.Scalar(n, "name"))
		ephemeral, _ := document.Bool(document.Scalar(n, "ephemeral"))
		if was.Ephemeral && !ephemeral && document.Scalar(n, "forgetAfter") == was.ForgetAfter.String() {
			document.Put(n, "forgetAfter", nil)
		}
	}
}
