package state

import (
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

const (
	// maxAccess bounds the state. A team and its automation need far fewer.
	maxAccess = 1000
	// keptExpiredAccess is how long the holder of expired credentials is told so.
	keptExpiredAccess = 30 * 24 * time.Hour
)

// AccessExpired reports whether credentials have expired by a time.
func AccessExpired(access *storage.Access, now time.Time) bool {
	return access.GetExpireTime() != nil && !now.Before(access.GetExpireTime().AsTime())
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
