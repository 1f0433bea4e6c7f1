package desired

import (
	"bytes"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/pki"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

func TestTheSuccessionKeepsOnlyItsNewestLinks(t *testing.T) {
	key, links := &storage.Key{}, [][]byte{}
	for range maxSuccession + 2 {
		link, _, err := pki.NewAuthority("eyewall", time.Now())
		if err != nil {
			t.Fatal(err)
		}
		key = &storage.Key{CrossCertificates: link, EarlierCrossCertificates: inheritedSuccession(key)}
		links = append([][]byte{link}, links...)
	}
	got := Succession(key)
	if !bytes.Equal(got, bytes.Join(links[:maxSuccession], nil)) || len(got) > 80<<10 {
		t.Errorf("the succession has %d certificates in %d bytes, or they are out of order", bytes.Count(got, []byte("BEGIN")), len(got))
	}
}
