// Package atrest knows how apiservers encrypt what they store in etcd: their configuration file, and the stored form of an object.
//
// A generation of the encryption key is 32 random bytes for secretbox, or, in an adopted cluster, the rules that it had before.
package atrest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Secrets is the resource that every generation covers.
const Secrets = "secrets"

// Key is one generation of the encryption key.
type Key struct {
	Generation uint32
	// Public is its Scope in JSON, or empty for a key of Eyewall's own that covers only Secrets.
	Public []byte
	// Secret is the key itself or, if it is inherited, its rules in JSON.
	Secret []byte
}

// Scope is what a generation covers. It holds no secret.
type Scope struct {
	// Inherited is true for the configuration that a cluster had when it was adopted.
	Inherited bool `json:"inherited,omitempty"`
	// PlainSecrets is true if that configuration writes Secrets in plain text.
	PlainSecrets bool `json:"plainSecrets,omitempty"`
	// Others are the resources besides Secrets, in the order of the file.
	Others []Resource `json:"others,omitempty"`
}

// Resource is a name or a wildcard, as the apiserver's file spells it.
type Resource struct {
	Name string `json:"name"`
	// Exempt keeps it in plain text, whatever a later wildcard says.
	Exempt bool `json:"exempt,omitempty"`
}

// ScopeOf reads the public part of a generation. What is no JSON object is ignored, as render's callers may give a symmetric key any.
func ScopeOf(public []byte) (scope Scope, err error) {
	if !bytes.HasPrefix(public, []byte("{")) {
		return scope, nil
	}
	if err := json.Unmarshal(public, &scope); err != nil {
		return scope, fmt.Errorf("read what the encryption key covers: %w", err)
	}
	return scope, nil
}

// Successor returns the public part of the generation that follows one, which covers the same resources.
func Successor(public []byte) ([]byte, error) {
	scope, err := ScopeOf(public)
	if err != nil || len(scope.Encrypted()) == 0 {
		return nil, err
	}
	return json.Marshal(Scope{Others: scope.Others})
}

// Encrypted names the resources besides Secrets that are not exempt.
func (s Scope) Encrypted() (names []string) {
	for _, resource := range s.Others {
		if !resource.Exempt {
			names = append(names, resource.Name)
		}
	}
	return names
}

// Covers reports whether a resource other than Secrets is encrypted.
func (s Scope) Covers(resource schema.GroupResource) bool {
	i := slices.IndexFunc(s.Others, func(r Resource) bool { return matches(r.Name, resource) })
	return i >= 0 && !s.Others[i].Exempt
}

// matches can be asked of each name in turn, since the apiserver refuses a file in which a wildcard hides a later name.
func matches(name string, resource schema.GroupResource) bool {
	pattern := schema.ParseGroupResource(name)
	return pattern == resource || pattern.Resource == "*" && (pattern.Group == "*" || pattern.Group == resource.Group)
}

// keyName can never change, since each stored object is prefixed with the name of its key.
func keyName(generation uint32) string { return fmt.Sprintf("generation-%d", generation) }

// Prefix is how an object in etcd begins if a generation of Eyewall's own encrypts it.
func Prefix(generation uint32) string { return prefix(secretboxCipher, keyName(generation)) }
