package client

import (
	"slices"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

type generation struct {
	*pki.Authority
	cert, key []byte
}

func newGeneration(t *testing.T, made time.Time) generation {
	cert, key, err := pki.NewAuthority("eyewall", made)
	if err != nil {
		t.Fatal(err)
	}
	return generation{testca.Must(pki.LoadAuthority(cert, key)), cert, key}
}

func TestOnlyAChainOfCrossCertificatesMakesASuccessor(t *testing.T) {
	now := time.Now()
	// The first expired years ago, and its cross-certificate with it.
	then := now.Add(-pki.AuthorityLifetime * 3 / 2)
	first, second, third, foreign := newGeneration(t, then), newGeneration(t, now), newGeneration(t, now), newGeneration(t, now)
	toSecond, toThird := testca.Must(first.CrossSign(second.cert, then)), testca.Must(second.CrossSign(third.cert, now))
	chain, both := slices.Concat(toThird, toSecond), slices.Concat(second.cert, third.cert)
	viewer := identity.Identity{Role: identity.Viewer, Name: "v", ID: "1"}
	leaf := testca.Must(second.Sign(testca.Must(pki.RequestFor(foreign.key)), viewer.Leaf(), now))

	for name, c := range map[string]struct{ trusted, offered, crosses, want []byte }{
		"one rotation":                    {second.cert, third.cert, chain, third.cert},
		"two, from a CA that has expired": {first.cert, third.cert, chain, third.cert},
		"one, and another under way":      {first.cert, both, chain, both},
		"one that is still under way":     {second.cert, both, chain, nil},
		"none":                            {third.cert, third.cert, chain, nil},
		"a link is missing":               {first.cert, third.cert, toThird, nil},
		"a retired CA":                    {third.cert, second.cert, chain, nil},
		"another cluster":                 {first.cert, foreign.cert, chain, nil},
		"another CA beside the successor": {first.cert, slices.Concat(third.cert, foreign.cert), chain, nil},
		"a leaf for a cross-certificate":  {second.cert, foreign.cert, leaf, nil},
		"no answer":                       {first.cert, nil, nil, nil},
		"no PEM":                          {first.cert, []byte("x"), []byte("y"), nil},
	} {
		if got := successors(string(c.trusted), &pb.GetSuccessionResponse{Ca: c.offered, CrossCertificates: c.crosses}); got != string(c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
