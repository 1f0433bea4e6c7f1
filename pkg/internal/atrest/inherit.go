package atrest

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

const mendFile = "mend the file of --encryption-provider-config, and see that the apiservers start with it"

// Inherit makes a first generation of a cluster's own file. Nil stands for none.
func Inherit(data []byte) (Key, error) {
	var parsed file
	// The parser's error could quote a key.
	if data != nil && (yaml.Unmarshal(data, &parsed) != nil || parsed.Kind != fileKind || len(parsed.Rules) == 0) {
		return Key{}, errors.New("the encryption config is not an EncryptionConfiguration with resources and keys in base64; " + mendFile)
	}
	for _, r := range parsed.Rules {
		if err := r.check(); err != nil {
			return Key{}, err
		}
	}
	rules := oneForEachResource(parsed.Rules)
	scope := Scope{Inherited: true, PlainSecrets: rules[0].Providers[0].plain()}
	for _, r := range rules[1:] {
		encrypts := slices.ContainsFunc(r.Providers, func(p provider) bool { return !p.plain() })
		scope.Others = append(scope.Others, Resource{Name: r.Resources[0], Exempt: !encrypts})
	}
	public, err := json.Marshal(scope)
	if err != nil {
		return Key{}, err
	}
	secret, err := json.Marshal(rules)
	return Key{Generation: 1, Public: public, Secret: secret}, err
}

// oneForEachResource says what the rules say, with Secrets first. The apiserver adds up the providers of a name that is repeated.
func oneForEachResource(given []rule) []rule {
	rules := []rule{{Resources: []string{Secrets}}}
	for _, r := range given {
		for _, name := range r.Resources {
			if resource := schema.ParseGroupResource(name); resource.Resource != "*" {
				name = resource.String()
			}
			i := slices.IndexFunc(rules, func(seen rule) bool { return seen.Resources[0] == name })
			if i < 0 {
				i, rules = len(rules), append(rules, rule{Resources: []string{name}})
			}
			rules[i].Providers = append(rules[i].Providers, r.Providers...)
		}
	}
	secrets := schema.GroupResource{Resource: Secrets}
	if i := slices.IndexFunc(rules, func(r rule) bool { return len(r.Providers) > 0 && matches(r.Resources[0], secrets) }); i >= 0 {
		rules[0].Providers = rules[i].Providers
	} else {
		rules[0].Providers = []provider{identity()}
	}
	return rules
}

func (r rule) check() error {
	if len(r.Resources) == 0 || len(r.Providers) == 0 || slices.Contains(r.Resources, "") {
		return errors.New("the encryption config has a rule without resources or without providers; " + mendFile)
	}
	for _, p := range r.Providers {
		if p.KMS != nil {
			return fmt.Errorf("the encryption config has a KMS provider for %s, which Eyewall cannot run; put a secretbox provider first, "+
				"restart the apiservers, write those resources again (kubectl get secrets -A -o json | kubectl replace -f -), "+
				"then remove the KMS provider and restart them again", strings.Join(r.Resources, ", "))
		}
		if err := p.check(); err != nil {
			return err
		}
	}
	return nil
}

func (p provider) check() error {
	kinds := slices.DeleteFunc([]bool{p.AESCBC != nil, p.AESGCM != nil, p.Secretbox != nil, p.plain()}, func(set bool) bool { return !set })
	cipher, keys := p.cipher()
	if len(kinds) != 1 || !p.plain() && len(keys) == 0 {
		return errors.New("the encryption config has a provider that is not one of identity, or aescbc, aesgcm or secretbox with keys; " +
			mendFile)
	}
	for _, key := range keys {
		size := len(key.Secret)
		switch {
		case key.Name == "" || size != secretboxKeySize && (cipher == secretboxCipher || size != 16 && size != 24):
			return fmt.Errorf("the encryption config's %s key %q has no name or a wrong length (%d bytes); %s", cipher, key.Name, size, mendFile)
		case cipher == secretboxCipher && strings.HasPrefix(key.Name, "generation-"):
			return fmt.Errorf("the encryption config's secretbox key %q is named as Eyewall names its own; "+
				"put a key of another name first, write the encrypted resources again, and remove that one", key.Name)
		}
	}
	return nil
}
