package atrest

import (
	"encoding/json"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// These types are the part of the apiserver's EncryptionConfiguration that is used here. Upstream's
// own would bring in all of k8s.io/apiserver.
type (
	file struct {
		metav1.TypeMeta
		Rules []rule `json:"resources"`
	}
	rule struct {
		Resources []string   `json:"resources"`
		Providers []provider `json:"providers"`
	}
	provider struct {
		AESCBC    *keyList  `json:"aescbc,omitempty"`
		AESGCM    *keyList  `json:"aesgcm,omitempty"`
		Secretbox *keyList  `json:"secretbox,omitempty"`
		Identity  *struct{} `json:"identity,omitempty"`
		KMS       *struct{} `json:"kms,omitempty"`
	}
	keyList struct {
		Keys []namedKey `json:"keys"`
	}
	namedKey struct {
		Name   string `json:"name"`
		Secret []byte `json:"secret"`
	}
)

const fileKind = "EncryptionConfiguration"

func identity() provider { return provider{Identity: &struct{}{}} }

func (p provider) plain() bool { return p.Identity != nil }

// cipher returns the provider's name and keys. Plain text has none.
func (p provider) cipher() (name string, keys []namedKey) {
	switch {
	case p.AESCBC != nil:
		return cbcCipher, p.AESCBC.Keys
	case p.AESGCM != nil:
		return gcmCipher, p.AESGCM.Keys
	case p.Secretbox != nil:
		return secretboxCipher, p.Secretbox.Keys
	}
	return "", nil
}

// ring is the accepted generations, sorted by where they came from.
type ring struct {
	// inherited has one resource in each rule. It is nil once that generation is gone.
	inherited []rule
	own       []namedKey
}

func ringOf(keys []Key) (r ring, err error) {
	for _, key := range keys {
		scope, err := ScopeOf(key.Public)
		switch {
		case err != nil:
			return r, err
		case !scope.Inherited:
			r.own = append(r.own, namedKey{Name: keyName(key.Generation), Secret: key.Secret})
		case json.Unmarshal(key.Secret, &r.inherited) != nil:
			return r, errors.New("the inherited encryption config is damaged")
		}
	}
	return r, nil
}

func (r ring) ownProvider() []provider {
	if len(r.own) == 0 {
		return nil
	}
	return []provider{{Secretbox: &keyList{Keys: r.own}}}
}

func (r ring) inheritedFor(resource string) []provider {
	if i := slices.IndexFunc(r.inherited, func(old rule) bool { return old.Resources[0] == resource }); i >= 0 {
		return r.inherited[i].Providers
	}
	return nil
}

// Config returns the apiserver's file. It writes as the signer does, and reads what any accepted generation wrote.
func Config(signer Key, accepted []Key) ([]byte, error) {
	scope, err := ScopeOf(signer.Public)
	if err != nil {
		return nil, err
	}
	others := slices.DeleteFunc(slices.Clone(accepted), func(key Key) bool { return key.Generation == signer.Generation })
	r, err := ringOf(append([]Key{signer}, others...))
	if err != nil {
		return nil, err
	}
	out := file{TypeMeta: metav1.TypeMeta{APIVersion: "apiserver.config.k8s.io/v1", Kind: fileKind}}
	for _, resource := range append([]Resource{{Name: Secrets}}, scope.Others...) {
		var providers []provider
		switch old := r.inheritedFor(resource.Name); {
		case resource.Exempt:
			providers = []provider{identity()}
		case scope.Inherited:
			providers = slices.Concat(old, r.ownProvider())
		default:
			providers = slices.Concat(r.ownProvider(), slices.DeleteFunc(slices.Clone(old), provider.plain), []provider{identity()})
		}
		out.Rules = append(out.Rules, rule{Resources: []string{resource.Name}, Providers: providers})
	}
	return yaml.Marshal(out)
}
