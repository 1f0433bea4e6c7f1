package plan

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

type objectKey struct {
	kind            schema.GroupKind
	namespace, name string
}

func (k objectKey) String() string { return k.kind.Kind + " " + path.Join(k.namespace, k.name) }

type object struct {
	key   objectKey
	addon string
	body  []byte
	// precious says that the object outlives its addon.
	precious bool
	// inherited says that it takes the place of another tool's, to which it returns.
	inherited bool
}

func (o object) equal(other object) bool { return bytes.Equal(o.body, other.body) }

// listObjects may give several objects for one key, since a chart's hook can have the name of another of its objects.
func listObjects(applier *pb.Applier) (list []object, byKey map[objectKey][]object, err error) {
	byKey = map[objectKey][]object{}
	for _, addon := range applier.GetAddons() {
		for _, body := range addon.GetObjects() {
			var head struct {
				metav1.TypeMeta
				Metadata struct {
					Namespace, Name string
					// Annotations that are no strings are for the apiserver to refuse.
					Annotations any
				}
			}
			if err := json.Unmarshal(body, &head); err != nil {
				return nil, nil, fmt.Errorf("read an object of the addon %s: %w", addon.GetName(), err)
			}
			key := objectKey{head.GroupVersionKind().GroupKind(), head.Metadata.Namespace, head.Metadata.Name}
			annotations, _ := head.Metadata.Annotations.(map[string]any)
			policy, _ := annotations[bundle.ResourcePolicy].(string)
			o := object{key, addon.GetName(), body, bundle.HoldsData(key.kind.String(), policy), addon.GetTakesOver() && inherits(key)}
			list, byKey[o.key] = append(list, o), append(byKey[o.key], o)
		}
	}
	return list, byKey, nil
}

func (c comparison) compareObjects(before, after *pb.Applier) error {
	old, oldByKey, err := listObjects(before)
	if err != nil {
		return err
	}
	updated, updatedByKey, err := listObjects(after)
	if err != nil {
		return err
	}
	add := func(action pb.ObjectAction, o object, disruptive bool) *pb.ObjectChange {
		change := &pb.ObjectChange{Action: action, Addon: o.addon, Object: o.key.String()}
		c.plan.Objects, c.plan.Disruptive = append(c.plan.Objects, change), c.plan.GetDisruptive() || disruptive
		return change
	}
	keptBefore, keptAfter := handedOver(before), handedOver(after)
	for _, o := range updated {
		was := oldByKey[o.key]
		// A kept object is still there, and others may have changed it.
		if len(was) == 0 && !keptBefore[o.addon] && !o.inherited {
			add(pb.ObjectAction_OBJECT_ACTION_CREATE, o, false)
		} else if !slices.ContainsFunc(was, o.equal) {
			change := add(pb.ObjectAction_OBJECT_ACTION_UPDATE, o, o.key.kind.Group == "apps")
			if len(was) > 0 {
				place := min(slices.IndexFunc(updatedByKey[o.key], o.equal), len(was)-1)
				c.sides.updates[change] = [2][]byte{was[place].body, o.body}
			}
		}
	}
	var data []string
	for _, o := range old {
		if _, stays := updatedByKey[o.key]; stays {
			continue
		}
		switch {
		case keptAfter[o.addon] || bundle.HoldsOthers(o.key.kind.String()):
			add(pb.ObjectAction_OBJECT_ACTION_KEEP, o, false)
		case o.inherited:
			add(pb.ObjectAction_OBJECT_ACTION_KEEP, o, true)
		case o.precious:
			data = append(data, add(pb.ObjectAction_OBJECT_ACTION_KEEP, o, false).GetObject())
		default:
			add(pb.ObjectAction_OBJECT_ACTION_DELETE, o, true)
		}
	}
	describeKeptData(c.plan, data, c.state.GetFormat())
	return nil
}

func handedOver(applier *pb.Applier) map[string]bool {
	kept := map[string]bool{}
	for _, addon := range applier.GetAddons() {
		kept[addon.GetName()] = addon.GetKeep()
	}
	return kept
}
