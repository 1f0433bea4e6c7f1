package config

import (
	"fmt"
	"slices"

	"github.com/eyewall-k8s/eyewall/pkg/internal/scope"
)

// warnOfNamespaces takes the objects of each addon that is enabled, with their namespaces as they are written.
func (w *warner) warnOfNamespaces(written [][]objectID, kinds scope.Kinds) {
	definers := map[string]string{}
	for i, a := range w.Addons {
		var homeless []objectID
		for _, id := range written[i] {
			if id.group == "" && id.kind == "Namespace" {
				definers[id.name] = a.Name
			}
			if a.Namespace == "" && id.namespace == "" && kinds.Of(id.groupKind()) == scope.Namespaced {
				homeless = append(homeless, id)
			}
		}
		if len(homeless) == 0 {
			continue
		}
		subject := fmt.Sprintf("%.100s %s names no namespace, so it goes", homeless[0].kind, shown(homeless[0].name))
		if len(homeless) > 1 {
			subject = fmt.Sprintf("%.100s %s and %d more name no namespace, so they go", homeless[0].kind, shown(homeless[0].name), len(homeless)-1)
		}
		w.warn(true, "addons.%s: %s into default; set the addon's namespace, to default if that is meant", a.Name, subject)
	}
	for _, a := range w.Addons {
		definer := definers[a.Namespace]
		w.warn(a.Enable && !scope.BuiltIn(a.Namespace) && slices.Contains(w.awaitedBy(definer), a.Name),
			"addons.%s: its namespace comes from the addon %s, which waits for this one, so on a new cluster neither starts; "+
				"move the Namespace to an addon that does not wait", a.Name, definer)
	}
}

// awaitedBy returns all that an addon depends on, directly or not.
func (c *Cluster) awaitedBy(name string) (awaited []string) {
	for queue := []string{name}; len(queue) > 0; queue = queue[1:] {
		if i := slices.IndexFunc(c.Addons, func(a Addon) bool { return a.Name == queue[0] }); i >= 0 {
			for _, next := range c.Addons[i].DependsOn {
				if !slices.Contains(awaited, next) {
					awaited, queue = append(awaited, next), append(queue, next)
				}
			}
		}
	}
	return awaited
}
