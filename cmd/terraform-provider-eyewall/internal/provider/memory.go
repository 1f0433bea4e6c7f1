package provider

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
)

// renewalKey names a renewal in a resource's private state.
const renewalKey = "renewal"

// renewal is what the cluster last issued for durable credentials that are given as text. The text never changes, since every
// resource would then show an update. Starting from the renewal instead ends the trust in a retired CA, whose key may be in
// user data. It holds no secret.
type renewal struct {
	Holder      string `json:"holder"`
	CA          string `json:"ca"`
	Certificate string `json:"certificate"`
	// fresh says that the cluster gave it during this run.
	fresh bool
}

// renewals holds the latest for each holder, for all the resources and data sources of one run.
type renewals struct {
	mu       sync.Mutex
	byHolder map[string]renewal
}

// offer keeps a renewal, unless one that is known is newer.
func (r *renewals) offer(offered renewal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	known, ok := r.byHolder[offered.Holder]
	if ok && !offered.fresh && (known.fresh || !certificateEnd(offered.Certificate).After(certificateEnd(known.Certificate))) {
		return
	}
	if r.byHolder == nil {
		r.byHolder = map[string]renewal{}
	}
	r.byHolder[offered.Holder] = offered
}

func (r *renewals) of(holder string) (renewal, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	known, ok := r.byHolder[holder]
	return known, ok
}

// newest returns durable credentials with their latest renewal, unless they are newer than that themselves.
func (r *renewals) newest(credentials *identity.Credentials) *identity.Credentials {
	known, ok := r.of(holderOf(credentials))
	if !ok || !known.fresh && certificateEnd(known.Certificate).Before(certificateEnd(credentials.Certificate)) {
		return credentials
	}
	return credentials.Renewed(known.CA, known.Certificate, credentials.DurableKey)
}

// certificateEnd orders certificates by their CAs, since each ends with its CA.
func certificateEnd(certificate string) time.Time {
	certs, err := pki.ParseCertificates([]byte(certificate))
	if err != nil {
		return time.Time{}
	}
	return certs[0].NotAfter
}

func holderOf(credentials *identity.Credentials) string {
	who, _ := credentials.Identity() // Parsing them has checked it.
	return who.URI().String()
}

// privateState is the Private field of a resource's response.
type privateState interface {
	GetKey(ctx context.Context, key string) ([]byte, diag.Diagnostics)
	SetKey(ctx context.Context, key string, value []byte) diag.Diagnostics
}

// recall makes open start from the renewal in a resource's private state. The function that it returns puts the latest there.
func (p *settings) recall(ctx context.Context, c connection, private privateState) (remember func()) {
	credentials, err := identity.ParseCredentials([]byte(p.text(c).ValueString()))
	if p == nil || err != nil || credentials.DurableKey == "" {
		return func() {}
	}
	// These calls fail only for a bad key or bad JSON, and without a renewal the credentials start from their own CA.
	var stored renewal
	if data, _ := private.GetKey(ctx, renewalKey); json.Unmarshal(data, &stored) == nil {
		p.renewals.offer(stored)
	}
	return func() {
		if latest, ok := p.renewals.of(holderOf(credentials)); ok {
			data, _ := json.Marshal(latest)
			private.SetKey(ctx, renewalKey, data)
		}
	}
}
