package render

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Addons renders every object that the applier keeps in the cluster, each addon after those it needs.
// A disabled addon is left out, or listed with no objects if it was handed over.
func Addons(t *Target) (*pb.Spec, error) {
	c := t.Configs.Addons
	type source struct {
		name string
		config.Toggle
		render func() (*pb.Addon, error)
	}
	builtIn := func(build func(*Target) ([]runtime.Object, error)) func() (*pb.Addon, error) {
		return func() (*pb.Addon, error) {
			objects, err := build(t)
			if err != nil {
				return nil, err
			}
			encoded, err := objectsJSON(objects)
			return &pb.Addon{Objects: encoded}, err
		}
	}
	sources := []source{
		{bundle.CoreAddon, config.Toggle{Enable: true}, builtIn(core)},
		{"cni", c.Components.CNI, builtIn(podNetwork)},
		{"kube-proxy", c.Components.KubeProxy.Toggle, builtIn(kubeProxy)},
		{"coredns", c.Components.CoreDNS, builtIn(coreDNS)},
	}
	objects, err := userObjects(c.Addons)
	if err != nil {
		return nil, err
	}
	for i, addon := range c.Addons {
		sources = append(sources, source{addon.Name, addon.Toggle, func() (*pb.Addon, error) { return userAddon(c, addon, objects[i]) }})
	}

	applier := &pb.Applier{}
	for _, s := range sources {
		switch {
		case s.Enable:
			addon, err := s.render()
			if err != nil {
				return nil, fmt.Errorf("render addon %s: %w", s.name, err)
			}
			if addon.Name, addon.TakesOver = s.name, t.takesOver(s.name); len(addon.GetObjects()) > 0 {
				applier.Addons = append(applier.Addons, addon)
			}
		case s.Keep:
			applier.Addons = append(applier.Addons, &pb.Addon{Name: s.name, Keep: true})
		}
	}
	if !lacks(c, privilegedSystem) {
		if err := exemptSystem(applier.GetAddons()); err != nil {
			return nil, err
		}
	}
	return &pb.Spec{Applier: applier}, nil
}

func objectsJSON(objects []runtime.Object) ([][]byte, error) {
	encoded := make([][]byte, len(objects))
	for i, object := range objects {
		var err error
		if encoded[i], err = objectJSON(object); err != nil {
			return nil, err
		}
	}
	return encoded, nil
}
