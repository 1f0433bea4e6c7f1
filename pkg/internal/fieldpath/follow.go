package fieldpath

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
)

// Expand returns the path of each field of a decoded JSON object that p matches. Get, Set and Remove take such paths.
// A key with dots also matches if it is written with no brackets, as a plan prints it.
func (p Path) Expand(object map[string]any) []Path { return p.expand(object, nil) }

func (p Path) expand(value any, at Path) (found []Path) {
	if len(p) == 0 {
		return []Path{at}
	}
	switch value := value.(type) {
	case map[string]any:
		if p[0].Every {
			for _, key := range slices.Sorted(maps.Keys(value)) {
				found = append(found, p[1:].expand(value[key], at.with(Step{Name: key}))...)
			}
		}
		for n := 1; n <= len(p) && !p[n-1].Every; n++ {
			key := p[:n].dotted()
			if child, ok := value[key]; ok {
				found = append(found, p[n:].expand(child, at.with(Step{Name: key}))...)
			}
		}
	case []any:
		wanted := indexOf(value, p[0].Name)
		for i, step := range stepsInto(value) {
			if p[0].Every || i == wanted {
				found = append(found, p[1:].expand(value[i], at.with(step))...)
			}
		}
	}
	return found
}

func nameOf(item any) string {
	fields, _ := item.(map[string]any)
	name, _ := fields["name"].(string)
	return name
}

// stepsInto tells the items of a list apart by their names if each has its own, and else by their places.
func stepsInto(list []any) []Step {
	names := map[string]bool{}
	for _, item := range list {
		names[nameOf(item)] = true
	}
	steps := make([]Step, len(list))
	for i, item := range list {
		if steps[i] = (Step{Name: nameOf(item), Item: true}); len(names) < len(list) || names[""] {
			steps[i].Name = strconv.Itoa(i)
		}
	}
	return steps
}

func indexOf(list []any, name string) int {
	if i := slices.IndexFunc(list, func(item any) bool { return name != "" && nameOf(item) == name }); i >= 0 {
		return i
	}
	if i, err := strconv.Atoi(name); err == nil && i >= 0 && i < len(list) {
		return i
	}
	return -1
}

// Get returns the value at the path.
func (p Path) Get(value any) (_ any, found bool) {
	for _, step := range p {
		if list, _ := value.([]any); step.Item {
			i := indexOf(list, step.Name)
			if i < 0 {
				return nil, false
			}
			value = list[i]
		} else if fields, _ := value.(map[string]any); fields == nil {
			return nil, false
		} else if value, found = fields[step.Name]; !found {
			return nil, false
		}
	}
	return value, true
}

// Reaches reports whether an object has every item of a list that lies on the way to the path's last step.
func (p Path) Reaches(object map[string]any) bool {
	for n := len(p) - 1; n > 0; n-- {
		if p[n-1].Item {
			_, found := p[:n].Get(object)
			return found
		}
	}
	return true
}

// Set puts a value at the path. It adds the maps on the way, and does nothing unless the path Reaches the object.
func (p Path) Set(object map[string]any, value any) {
	if !p.Reaches(object) {
		return
	}
	above, last := p[:len(p)-1], p[len(p)-1]
	parent, _ := above.Get(object)
	list, _ := parent.([]any)
	fields, _ := parent.(map[string]any)
	switch i := indexOf(list, last.Name); {
	case last.Item && i >= 0:
		list[i] = value
	case last.Item:
		above.Set(object, append(list, value))
	case fields != nil:
		fields[last.Name] = value
	default:
		above.Set(object, map[string]any{last.Name: value})
	}
}

// Remove takes away the value at the path, if there is one.
func (p Path) Remove(object map[string]any) {
	above, last := p[:len(p)-1], p[len(p)-1]
	switch parent, _ := above.Get(object); parent := parent.(type) {
	case map[string]any:
		delete(parent, last.Name)
	case []any:
		if i := indexOf(parent, last.Name); i >= 0 {
			above.Set(object, slices.Delete(parent, i, i+1))
		}
	}
}

// Differences returns the paths at which two objects differ. A list counts as a whole unless both have the same items, and those are maps.
func Differences(a, b map[string]any) []Path { return differences(a, b, nil) }

func differences(a, b any, at Path) (found []Path) {
	if reflect.DeepEqual(a, b) {
		return nil
	}
	mapA, _ := a.(map[string]any)
	mapB, _ := b.(map[string]any)
	keys := slices.AppendSeq(slices.Collect(maps.Keys(mapA)), maps.Keys(mapB))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		found = append(found, differences(mapA[key], mapB[key], at.with(Step{Name: key}))...)
	}
	listA, _ := a.([]any)
	listB, _ := b.([]any)
	flat := func(item any) bool { _, isMap := item.(map[string]any); return !isMap }
	if steps := stepsInto(listA); slices.Equal(steps, stepsInto(listB)) && !slices.ContainsFunc(listA, flat) {
		for i, step := range steps {
			found = append(found, differences(listA[i], listB[i], at.with(step))...)
		}
	}
	if len(found) == 0 {
		return []Path{at}
	}
	return found
}
