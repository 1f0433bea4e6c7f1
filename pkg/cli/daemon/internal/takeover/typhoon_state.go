package takeover

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/eyewall-k8s/eyewall/pkg/internal/nodename"
)

const (
	pullState = "`terraform state pull > FILE` writes it"
	// maxStateSize is far beyond a state with dozens of clusters, each of which takes about a megabyte.
	maxStateSize = 256 << 20
	stateVersion = 4
)

// terraformState has what we read of a state, and what tells apart the files that are mistaken for one.
type terraformState struct {
	Version   int `json:"version"`
	Resources []struct {
		Module string `json:"module"`
		Type   string `json:"type"`
		// Each type of resource has attributes of its own.
		Instances json.RawMessage `json:"instances"`
	} `json:"resources"`

	Encrypted json.RawMessage `json:"encrypted_data"`
	SOPS      json.RawMessage `json:"sops"`
	Shown     json.RawMessage `json:"format_version"`
	Backend   json.RawMessage `json:"backend"`
}

// A stateKey is a private key, and the address of the module that made it.
type stateKey struct {
	module string
	pem    []byte
}

// keysFromState returns the keys of those certificates, which are in DER. No error quotes the state, but for the names of its modules.
func keysFromState(path string, certificates [][]byte) ([][]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, pullState)
	}
	defer file.Close()
	// PowerShell's > writes UTF-16.
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxStateSize+1))
	if err != nil {
		return nil, fmt.Errorf("%w; give the state itself: %s", err, pullState)
	}
	all, err := parseState(data)
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	var keys [][]byte
	var modules []string
	for _, key := range all {
		if modules = append(modules, key.module); key.fits(certificates) {
			keys = append(keys, key.pem)
		}
	}
	if len(keys) == 0 {
		slices.Sort(modules)
		return nil, fmt.Errorf("%s is the state of another cluster: none of its keys, which are in %s, fits a CA of this host's; "+
			"go to this cluster's folder and workspace, where %s", path, nodename.Some(slices.Compact(modules)), pullState)
	}
	return keys, nil
}

// parseState returns at least one key, or the rest of a sentence that starts with the file's name.
func parseState(data []byte) ([]stateKey, error) {
	state, err := decodeState(data)
	if err != nil {
		return nil, err
	}
	var keys []stateKey
	for _, resource := range state.Resources {
		if resource.Type != "tls_private_key" {
			continue
		}
		var instances []struct {
			Attributes struct {
				PEM string `json:"private_key_pem"`
			} `json:"attributes"`
		}
		// What does not decode gives no key, and is missed if a CA needs it.
		_ = json.Unmarshal(resource.Instances, &instances)
		module := "the root module"
		if resource.Module != "" {
			quoted := strconv.QuoteToASCII(fmt.Sprintf("%.100s", resource.Module))
			module = quoted[1 : len(quoted)-1]
		}
		for _, instance := range instances {
			if instance.Attributes.PEM != "" {
				keys = append(keys, stateKey{module, []byte(instance.Attributes.PEM)})
			}
		}
	}
	if len(keys) == 0 {
		return nil, errors.New("holds no tls_private_key, so it has no cluster of Typhoon's; " +
			"go to this cluster's folder and workspace, where " + pullState)
	}
	return keys, nil
}

func decodeState(data []byte) (state terraformState, err error) {
	refuse := func(what string) (terraformState, error) {
		return terraformState{}, fmt.Errorf("%s; give the state itself: %s", what, pullState)
	}
	switch trimmed := bytes.TrimSpace(data); {
	case len(data) > maxStateSize:
		return refuse(fmt.Sprintf("is larger than %d MiB", maxStateSize>>20))
	case len(trimmed) == 0:
		return refuse("is empty, as it is where a backend keeps the state")
	case bytes.HasPrefix(data, []byte("PK\x03\x04")):
		return refuse("is a saved plan or another archive")
	case trimmed[0] != '{':
		return refuse("is not JSON, so it is encrypted or no state")
	}
	// The decoder's errors are not shown, since they quote the text.
	err = json.Unmarshal(data, &state)
	_, cut := errors.AsType[*json.SyntaxError](err)
	switch {
	case cut:
		return refuse("is damaged or cut short")
	case state.Encrypted != nil:
		return state, errors.New("is encrypted by OpenTofu; `tofu state pull > FILE` writes it in the clear, so delete that file afterwards")
	case state.SOPS != nil:
		return state, errors.New("is encrypted by SOPS; give what `sops decrypt` writes, and delete that file afterwards")
	case state.Shown != nil:
		return refuse("is the output of `terraform show -json`")
	case state.Backend != nil:
		return refuse("only says which backend keeps the state")
	case err != nil || state.Version == 0:
		return refuse("is no state of Terraform's")
	case state.Version != stateVersion:
		return state, fmt.Errorf("is a state of version %d, and only %d is read; with Terraform 0.12 or later, %s",
			state.Version, stateVersion, pullState)
	}
	return state, nil
}

func (k stateKey) fits(certificates [][]byte) bool {
	block, _ := pem.Decode(k.pem)
	if block == nil {
		return false
	}
	var key any
	var err error
	switch block.Type {
	case "RSA PRIVATE KEY":
		key, err = x509.ParsePKCS1PrivateKey(block.Bytes)
	case "EC PRIVATE KEY":
		key, err = x509.ParseECPrivateKey(block.Bytes)
	default:
		key, err = x509.ParsePKCS8PrivateKey(block.Bytes)
	}
	signer, ok := key.(crypto.Signer)
	if err != nil || !ok {
		return false
	}
	public, err := x509.MarshalPKIXPublicKey(signer.Public())
	return err == nil && slices.ContainsFunc(certificates, func(der []byte) bool {
		certificate, err := x509.ParseCertificate(der)
		return err == nil && bytes.Equal(certificate.RawSubjectPublicKeyInfo, public)
	})
}
