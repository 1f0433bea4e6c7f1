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
	if len(assignments) > maxValues {
		l.errorf("", "%v", errTooManyValues)
		return nil, l.err()
	}
	s := &setter{values: maxValues, copies: 2 * maxValues}
	root := withoutPositions(live.tree())
	for _, assignment := range assignments {
		path, value, ok := strings.Cut(assignment, "=")
		var err error
		switch {
		case l.full():
			return nil, l.err()
		case len(path) > maxPathLength:
			err = errors.New("the path is too long; write PATH=VALUE, such as rollout.timeout=10m")
		case !ok || path == "":
			err = errors.New("is not an assignment; write PATH=VALUE, such as rollout.timeout=10m")
		case !utf8.ValidString(assignment) || len(assignment) > MaxFileSize:
			err = errors.New("the value is not UTF-8 text, or is too large; give plain text")
		default:
			_, err = s.assign(root, reflect.TypeFor[Cluster](), splitPath(path), value)
		}
		if err != nil {
			l.add(document.Problem{Path: document.Child("", path), Message: err.Error()})
		}
		if s.values < 0 || s.copies < 0 {
			return nil, l.err()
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

var errTooManyValues = fmt.Errorf("the assignments have more than %d keys and values; check that they are the right ones", maxValues)

// setter holds all assignments together to the limits of one file.
type setter struct {
	// values is how many more may be written, and copies how many more nodes they may come to with their aliases.
	values, copies int
	// expanded is the size of what aliases have stood for.
	expanded int
}

// maxPathLength is above that of any field, with the longest names and keys.
const maxPathLength = 2000

// Replace checks a whole config, such as a past one, as a change to live. The result keeps the release of next.
func Replace(live, next *Cluster) (*Cluster, error) {
	root := withoutPositions(next.tree())
	l := newLoader(Options{Live: live})
	l.release, l.past = next.Release, true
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
func (s *setter) assign(n *yaml.Node, t reflect.Type, steps []string, value string) (*yaml.Node, error) {
	t = indirect(t)
	switch {
	case len(steps) == 0:
		return s.parseValue(t, value)
	case selfDecoding(t):
	case t.Kind() == reflect.Struct:
		known := fieldsOf(t)
		child, ok := known.find(steps[0])
		if !ok {
			return nil, fmt.Errorf("unknown field %s; %s", shown(steps[0]), suggest(steps[0], known.names()))
		}
		return s.assignKey(n, steps[0], child, steps[1:], value)
	case t.Kind() == reflect.Map:
		// No map holds structs, so the rest of the path is one key, dots and all.
		return s.assignKey(n, strings.Join(steps, "."), t.Elem(), nil, value)
	case t.Kind() == reflect.Slice:
		return s.assignItem(n, t.Elem(), steps, value)
	}
	return nil, fmt.Errorf("%s is beneath a field that holds a single value; end the path before it", shown(steps[0]))
}

func (s *setter) assignKey(n *yaml.Node, key string, t reflect.Type, steps []string, value string) (*yaml.Node, error) {
	child, err := s.assign(document.Get(n, key), t, steps, value)
	if err != nil || child == nil && n == nil {
		return nil, err
	}
	if n == nil || n.Kind != yaml.MappingNode {
		n = document.Mapping()
	}
	document.Put(n, key, child)
	return n, nil
}

func (s *setter) assignItem(list *yaml.Node, t reflect.Type, steps []string, value string) (*yaml.Node, error) {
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
	if item, err = s.assign(item, t, steps, value); err != nil {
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
	// Only the names of files, registries and zones have dots. One runs up to a last step that is a field.
	end := 1
	if t == reflect.TypeFor[File]() || t == reflect.TypeFor[Registry]() || t == reflect.TypeFor[Zone]() {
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
func (s *setter) parseValue(t reflect.Type, value string) (*yaml.Node, error) {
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
		item, err := s.parseValue(indirect(t.Elem()), value)
		if item == nil {
			return nil, err
		}
		return document.List(item), nil
	}
	value = document.Normalize(value)
	if s.values -= document.Count(value, max(0, s.values)); s.values < 0 {
		return nil, errTooManyValues
	}
	docs, problems := document.Parse(value, document.Options{MaxValues: maxValues, Expanded: &s.expanded})
	switch {
	case len(problems) > 0:
		return nil, fmt.Errorf("in the value: %w", Error{Field: problems[0].Path, Message: problems[0].Message})
	case len(docs) != 1:
		// An unset shell variable must not reset a field.
		return nil, errors.New("needs one value; give it one, or write null for the default")
	}
	if s.copies -= countNodes(docs[0]); s.copies < 0 || s.expanded > maxExpandedSize {
		return nil, errors.New("the aliases of the assignments expand to more than a file's may; use fewer aliases")
	}
	return withoutPositions(docs[0]), nil
}

func countNodes(n *yaml.Node) int {
	count := 1
	for _, child := range n.Content {
		count += countNodes(child)
	}
	return count
}

// withoutPositions keeps line numbers out of errors, since the user has no file to look them up in.
// It copies n, so that a later assignment to an alias leaves its anchor alone.
func withoutPositions(n *yaml.Node) *yaml.Node {
	clone := *n
	clone.Line, clone.Column, clone.Content = 0, 0, make([]*yaml.Node, len(n.Content))
	for i, child := range n.Content {
		clone.Content[i] = withoutPositions(child)
	}
	return &clone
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
