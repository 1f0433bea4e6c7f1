package state

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

const (
	// maxAccess bounds the state. A team and its automation need far fewer.
	maxAccess = 1000
	// keptExpiredAccess is how long the holder of expired credentials is told so.
	keptExpiredAccess = 30 * 24 * time.Hour
	// renewalsFormat is the first that records which credentials have been renewed.
	renewalsFormat = 4
)

// AccessExpired reports whether credentials have expired by a time.
func AccessExpired(access *storage.Access, now time.Time) bool {
	return access.GetExpireTime() != nil && !now.Before(access.GetExpireTime().AsTime())
}

// Durable reports whether credentials outlive the rotations of Eyewall's CA that they miss.
func Durable(access *storage.Access) bool { return len(access.GetDurableKeyHash()) > 0 }

// rootsAccess reports whether a record is the one against which root on a controller has new credentials signed. It always stays.
func rootsAccess(access *storage.Access) bool {
	return access.GetExpireTime() == nil && access.GetCreateTime() == nil
}

func (s State) createAccess(c *storage.Command, access *storage.Access) error {
	now := c.GetTime().AsTime()
	if old := s.GetAccess()[access.GetName()]; old != nil && !AccessExpired(old, now) {
		return refusal.Exists.Errorf("there are credentials named %s; choose another name, or revoke those first", access.GetName())
	}
	kept := without(s.GetAccess(), func(_ string, other *storage.Access) bool { return AccessExpired(other, now.Add(-keptExpiredAccess)) })
	if len(kept) >= maxAccess {
		return refusal.Exhausted.Errorf("there are %d credentials, which is the most; revoke some", maxAccess)
	}
	s.Access = with(kept, access.GetName(), access)
	return nil
}

func (s State) revokeAccess(revoke *storage.RevokeAccess) error {
	access := s.GetAccess()[revoke.GetName()]
	switch {
	case access == nil:
		return refusal.NotFound.Errorf("no credentials have that name; `ctl access list` shows them")
	case revoke.GetNextId() == "":
		s.Access = without(s.GetAccess(), func(name string, _ *storage.Access) bool { return name == revoke.GetName() })
	default:
		access = shallow(access)
		access.Id = revoke.GetNextId()
		s.Access = with(s.GetAccess(), revoke.GetName(), access)
	}
	return nil
}

// awaitRenewals marks the credentials that a rotation of Eyewall's CA will end unless they are renewed.
func (s State) awaitRenewals() {
	if !s.RecordsRenewals() {
		return
	}
	s.Access = maps.Clone(s.GetAccess())
	for name, access := range s.GetAccess() {
		if !rootsAccess(access) && !Durable(access) {
			s.Access[name] = shallow(access)
			s.Access[name].AwaitsRenewal = true
		}
	}
}

func (s State) renewAccess(renew *storage.RenewAccess) {
	if access := s.GetAccess()[renew.GetName()]; access != nil && access.GetId() == renew.GetId() {
		access = shallow(access)
		access.AwaitsRenewal = false
		s.Access = with(s.GetAccess(), renew.GetName(), access)
	}
}

// revokeUnrenewed frees the names of the credentials that only a retired CA has signed.
func (s State) revokeUnrenewed(c *storage.Command) {
	var names []string
	s.Access = without(s.GetAccess(), func(name string, access *storage.Access) bool {
		if access.GetAwaitsRenewal() {
			names = append(names, name)
		}
		return access.GetAwaitsRenewal()
	})
	if slices.Sort(names); len(names) > 0 {
		s.record(c.GetTime(), c.GetActor(), "revoke the credentials that were not renewed: "+strings.Join(names, ", "), "done")
	}
}

// RecordsRenewals reports whether a rotation of Eyewall's CA that began now would revoke the credentials that it ends.
func (s State) RecordsRenewals() bool { return s.GetFormat() >= renewalsFormat }
