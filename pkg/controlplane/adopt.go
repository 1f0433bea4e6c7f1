package controlplane

import (
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	"github.com/eyewall-k8s/eyewall/pkg/seal"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// Adopt creates the state of a cluster that another tool runs, with this host as its first controller. It writes only
// to the data directory. keys are that cluster's, by name, and one that is missing is made.
func Adopt(host Host, cluster *config.Cluster, record *storage.Adoption, keys map[string]render.Key) error {
	f, err := newFounder(host)
	if err != nil {
		return err
	}
	admin := identity.Identity{Role: identity.Admin, Name: desired.AdminName, ID: identity.NewID()}
	resolver := desired.NewResolver(seal.Generate())
	s, err := resolver.Inherit(cluster, f.record, admin, desired.Inheritance{Record: record, Keys: keys}, time.Now())
	if err != nil {
		return err
	}
	return f.establish(s, resolver, func() error { return nil })
}
