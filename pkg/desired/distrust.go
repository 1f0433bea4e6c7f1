package desired

import (
	"bytes"
	"crypto/sha256"
	"slices"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/state"
)

// Genuine reports whether a certificate that TLS has verified is more than what a leaked generation of Eyewall's CA could make:
// the cluster knows its key, or a later generation has signed it.
//
// The rule outlasts those generations, since the state drops one a moment before a controller's port does.
func Genuine(s state.State, who identity.Identity, chain identity.Chain) bool {
	distrust := s.GetDistrust()
	if distrust == nil || who.Role == identity.Anonymous {
		return true
	}
	var known []byte
	switch node := s.Node(who.Name); {
	case who.Role == identity.Node:
		known = node.GetKeyHash()
	case who.Role == identity.Controller:
		known = node.GetController().GetKeyHash()
	case who.ID == distrust.GetHolder().GetId():
		known = distrust.GetHolder().GetKeyHash()
	}
	return len(known) > 0 && bytes.Equal(chain.Key(), known) || slices.ContainsFunc(s.Generations(state.EyewallCA), func(g uint32) bool {
		return g > distrust.GetGeneration() && SignedBy(s, g, chain)
	})
}

// SignedBy reports whether a generation of Eyewall's CA is among the issuers of a chain.
func SignedBy(s state.State, generation uint32, chain identity.Chain) bool {
	certs, err := pki.ParseCertificates(Certificates(s, state.EyewallCA, generation))
	return err == nil && len(chain) > 0 && slices.Contains(chain[1:], sha256.Sum256(certs[0].RawSubjectPublicKeyInfo))
}
