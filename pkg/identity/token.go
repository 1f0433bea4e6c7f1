package identity

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/base32"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"log/slog"
	"slices"
	"strings"
)

const (
	tokenPrefix  = "ew"
	tokenVersion = tokenPrefix + "1"
	tokenIDSize  = 4
	// TokenSecretSize is 128 bits: too many to guess, so a fast hash is enough to store it.
	TokenSecretSize = 16
)

// Pin is the SHA-256 of a CA's public key.
type Pin [sha256.Size]byte

// PinOf returns the pin of a CA.
func PinOf(ca *x509.Certificate) Pin { return sha256.Sum256(ca.RawSubjectPublicKeyInfo) }

// JoinToken lets a host enrol, and tells it which server to believe.
//
// It is written "ew1.ID.REST". REST is the secret, the pin and a checksum, in base32. The checksum
// tells a mistyped token from the token of another cluster.
type JoinToken struct {
	ID     string
	Secret [TokenSecretSize]byte
	Pin    Pin
}

// NewTokenID returns a random token ID.
func NewTokenID() string { return randomHex(tokenIDSize) }

func tokenEncoding() *base32.Encoding {
	return base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)
}

// Reveal returns the token as users see it.
func (t JoinToken) Reveal() string {
	body := slices.Concat(t.Secret[:], t.Pin[:])
	body = binary.BigEndian.AppendUint32(body, crc32.ChecksumIEEE(append([]byte(t.ID), body...)))
	return tokenVersion + "." + t.ID + "." + tokenEncoding().EncodeToString(body)
}

// String leaves the secret out.
func (t JoinToken) String() string { return "join token " + t.ID }

// GoString leaves the secret out.
func (t JoinToken) GoString() string { return t.String() }

// LogValue leaves the secret out.
func (t JoinToken) LogValue() slog.Value { return slog.StringValue(t.ID) }

// SecretHash is what the cluster stores.
func (t JoinToken) SecretHash() []byte {
	sum := sha256.Sum256(t.Secret[:])
	return sum[:]
}

// ParseJoinToken undoes Reveal, ignoring white space around the token. No error repeats the text.
func ParseJoinToken(text string) (JoinToken, error) {
	text = strings.Trim(text, " \t\r\n\ufeff")
	parts := strings.Split(text, ".")
	switch {
	case text == "":
		return JoinToken{}, errors.New("the join token is empty; make one with `ctl join-token create`")
	case len(parts) == 2 && len(parts[0]) == 6 && len(parts[1]) == 16:
		return JoinToken{}, errors.New("wrong token: this is a Kubernetes bootstrap token, not a join token; " +
			"make one with `ctl join-token create`")
	case len(parts) != 3 || !strings.HasPrefix(parts[0], tokenPrefix):
		return JoinToken{}, errors.New("wrong token: this is not a join token, which starts with \"" + tokenVersion + ".\"; " +
			"make one with `ctl join-token create`")
	case parts[0] != tokenVersion:
		return JoinToken{}, errors.New("the join token has a format that this release does not know; use the release that the controllers run")
	}
	token := JoinToken{ID: parts[1]}
	body, err := tokenEncoding().DecodeString(parts[2])
	if err == nil && len(token.ID) == 2*tokenIDSize && len(body) > TokenSecretSize {
		copy(token.Secret[:], body)
		copy(token.Pin[:], body[TokenSecretSize:])
		if token.Reveal() == text {
			return token, nil
		}
	}
	return JoinToken{}, errors.New("wrong token: the join token is invalid, mistyped or cut short (its checksum fails); copy it again")
}
