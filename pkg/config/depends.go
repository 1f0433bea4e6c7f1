package config

import (
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

// checkDependencies refuses a dependsOn that could never be met.
func (l *loader) checkDependencies(c *Cluster) {
	var names []string
	switches := map[string]Switch{}
	for _, s := range c.Switches() {
		names, switches[s.Name] = append(names, s.Name), s
	}
	for i, a := range c.Addons {
		for j, name := range a.DependsOn {
			if l.full() {
				return
			}
			switch needed, known := switches[name]; {
			case !known:
				l.errorf(dependencyPath(i, j), "there is no addon or component %s; %s", shown(name), suggest(name, names))
			case !a.Enable, needed.Enable:
			case name == CNISwitch && c.Network.Provider == NoNetwork:
				l.errorf(dependencyPath(i, j), "network.provider is none, so there is no cni; name the addon that is the pod network")
			case !needed.Keep:
				l.errorf(dependencyPath(i, j), "addon %.100s needs %.100s, which is disabled; enable that, or disable this addon too, "+
					"or take it out of dependsOn", a.Name, name)
			}
		}
	}
	l.checkCycles(c.Addons)
}

func dependencyPath(addon, dependency int) string {
	return document.Item(document.Item("addons", addon)+".dependsOn", dependency)
}

func (l *loader) checkCycles(addons []Addon) {
	index := map[string]int{}
	for i, a := range addons {
		index[a.Name] = i
	}
	var trail []string
	entered, left := make([]bool, len(addons)), make([]bool, len(addons))
	var visit func(i int)
	visit = func(i int) {
		entered[i], trail = true, append(trail, addons[i].Name)
		for j, name := range addons[i].DependsOn {
			switch next, isAddon := index[name]; {
			case !isAddon || left[next] || l.full():
			case entered[next]:
				l.errorf(dependencyPath(i, j), "the addons would wait for each other (%.300s -> %.100s); take one of these out of dependsOn",
					strings.Join(trail[slices.Index(trail, name):], " -> "), name)
			default:
				visit(next)
			}
		}
		left[i], trail = true, trail[:len(trail)-1]
	}
	for i := range addons {
		if !entered[i] {
			visit(i)
		}
	}
}
