// Package inventory keeps, in the cluster itself, the list of objects that Eyewall may have made
// and the version of the newest bundle that any applier has acted on. The list is the only ground
// for deleting anything. The version is what stops an applier that has been replaced unawares.
package inventory

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
)

// The ConfigMap that holds the inventory.
const (
	Namespace = metav1.NamespaceSystem
	Name      = "eyewall-inventory"
)

// Author is that of the inventory's own writes, for conn.WithAuthor. No addon can have this name.
const Author = "the inventory"

// Self refers to the inventory's own ConfigMap.
func Self() Ref { return Ref{Kind: "ConfigMap", Namespace: Namespace, Name: Name} }

// SupersededError means that another applier has acted on a newer bundle.
type SupersededError struct{ Ours, Theirs bundle.Version }

func (e *SupersededError) Error() string {
	return fmt.Sprintf("backing off: %s records bundle %s, newer than this node's %s; waiting for a newer bundle from controlplane-d",
		Self(), e.Theirs, e.Ours)
}

// Inventory is one applier's view of the ConfigMap. It is safe for concurrent use.
type Inventory struct {
	repaired func(object, detail string)

	// mu is held across requests, so that this applier's writes never conflict with each other.
	mu    sync.Mutex
	claim Claim
	// newest outlives the ConfigMap, so that deleting it does not set a stale applier loose.
	newest bundle.Version
	// known is what the ConfigMap last held, and what a deleted or damaged one is rebuilt from.
	known objects
	notes notes
	// resourceVersion is that of the ConfigMap as last read or written.
	resourceVersion string
	// recorded says that at resourceVersion the ConfigMap covered claim.
	recorded bool
	// confirmed is the number of the latest look at the ConfigMap that succeeded, and looks counts those that have begun.
	confirmed uint64
	looks     atomic.Uint64

	// listed is known, for readers who must not wait for a request.
	listed atomic.Pointer[objects]
	drops  dropQueue
}

// New returns an Inventory that has read nothing. It calls repaired when it has had to rebuild the ConfigMap.
func New(repaired func(object, detail string)) *Inventory { return &Inventory{repaired: repaired} }

// Claim sets what the next Sync records.
func (inv *Inventory) Claim(claim Claim) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	inv.claim, inv.recorded = claim, false
}

// Sync returns nil if the cluster's inventory covers the claim, writing it if need be, and a
// *SupersededError if it is newer. Call it after seeing a need to write to the cluster and before
// writing: appliers record before they act, so Sync then finds whichever applier caused that need.
func (inv *Inventory) Sync(ctx context.Context, client *conn.Client) error {
	before := inv.looks.Load()
	inv.mu.Lock()
	defer inv.mu.Unlock()
	if inv.recorded && inv.confirmed > before {
		// A look that began after this call serves all who waited for it.
		return nil
	}
	if inv.recorded {
		look := inv.looks.Add(1)
		configMaps := client.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("configmaps"))
		live, err := configMaps.Namespace(Namespace).Get(ctx, Name, metav1.GetOptions{})
		if err == nil && live.ResourceVersion == inv.resourceVersion {
			inv.confirmed = look
			return nil
		}
	}
	return inv.update(ctx, client, edit{})
}

// Addons names the addons that had objects at the last Sync.
func (inv *Inventory) Addons() []string {
	return slices.Collect(maps.Keys(inv.view()))
}

// Objects returns an addon's objects as of the last Sync. The caller must not change them.
// They are not known before the first, nor since one that found a newer applier.
func (inv *Inventory) Objects(addon string) (refs []Ref, known bool) {
	listed := inv.view()
	return listed[addon], listed != nil
}

func (inv *Inventory) view() objects {
	if listed := inv.listed.Load(); listed != nil {
		return *listed
	}
	return nil
}

func (inv *Inventory) publish() { inv.listed.Store(new(inv.known)) }

// edit is a change to what is recorded of one addon.
type edit struct {
	addon string
	// note replaces the addon's, unless it is nil.
	note *Note
}

func (inv *Inventory) update(ctx context.Context, client *conn.Client, e edit) error {
	defer inv.publish()
	inv.recorded = false
	ctx, look, drops := conn.WithAuthor(ctx, Author), inv.looks.Add(1), inv.drops.waiting()
	var err error
	// A lost race is usually with a newer applier, which the second read reveals.
	for range 3 {
		if inv.claim.Version.Before(inv.newest) {
			break
		}
		err = inv.readAndWrite(ctx, client, e, drops)
		if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
			break
		}
	}
	if inv.claim.Version.Before(inv.newest) {
		// The other applier may hand objects over, so this one's list can no longer justify a delete.
		inv.known, inv.resourceVersion = nil, ""
		return &SupersededError{Ours: inv.claim.Version, Theirs: inv.newest}
	}
	if err != nil {
		return fmt.Errorf("update %s: %w", Self(), err)
	}
	inv.recorded, inv.confirmed = true, look
	inv.publish()
	inv.drops.finish(drops, inv.known.beyond(inv.claim))
	return nil
}

func (inv *Inventory) readAndWrite(ctx context.Context, client *conn.Client, e edit, drops []*drop) error {
	live, damage, err := inv.read(ctx, client)
	if err != nil || inv.claim.Version.Before(inv.newest) {
		return err
	}
	inv.publish()
	next := maps.Clone(inv.known)
	for _, d := range drops {
		if refs := next[d.addon]; len(refs) > 0 {
			next[d.addon] = slices.DeleteFunc(slices.Clone(refs), func(ref Ref) bool { return d.refs[ref] })
		}
	}
	next = next.with(inv.claim)
	nextNotes := inv.notes.after(e, next, inv.claim)
	if live != nil && damage == "" && versionOf(live) == inv.claim.Version && maps.EqualFunc(next, inv.known, slices.Equal) &&
		maps.EqualFunc(nextNotes, inv.notes, Note.equal) {
		inv.known, inv.resourceVersion = next, live.ResourceVersion
		return nil
	}

	stored, err := encode(inv.claim.Version, next)
	if err == nil {
		err = nextNotes.addTo(stored)
	}
	if err != nil {
		return err
	}
	request := client.Core.Post()
	if live != nil {
		request, stored.ResourceVersion = client.Core.Put().Name(Name), live.ResourceVersion
	}
	var written corev1.ConfigMap
	err = request.Namespace(Namespace).Resource("configmaps").Param("fieldManager", conn.FieldManager).Body(stored).Do(ctx).Into(&written)
	if err != nil {
		return err
	}
	inv.known, inv.notes, inv.resourceVersion = next, nextNotes, written.ResourceVersion
	if damage != "" {
		inv.repaired(Self().String(), damage+"; written again")
	}
	return nil
}

// read takes in the ConfigMap, which is nil if missing, and says what was wrong with it.
func (inv *Inventory) read(ctx context.Context, client *conn.Client) (live *corev1.ConfigMap, damage string, err error) {
	live = &corev1.ConfigMap{}
	err = client.Core.Get().Namespace(Namespace).Resource("configmaps").Name(Name).Do(ctx).Into(live)
	if apierrors.IsNotFound(err) {
		if inv.resourceVersion != "" {
			damage = "was deleted"
		}
		return nil, damage, nil
	}
	if err != nil {
		return nil, "", err
	}
	if version := versionOf(live); inv.newest.Before(version) {
		inv.newest = version
	}
	if listed, err := objectsOf(live); err == nil {
		inv.known = listed
	} else {
		damage = "was unreadable"
	}
	if noted, err := notesOf(live); err == nil {
		inv.notes = noted
	} else {
		damage = "was unreadable"
	}
	return live, damage, nil
}
