package keys_test

import (
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/internal/keys"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestEverySecretOfTheAPIHasAWholeRow(t *testing.T) {
	for number, name := range pb.Secret_name {
		key := keys.For(pb.Secret(number))
		if whole := key.Title != "" && keys.Named(key.Name) == key && len(key.Consequences("soon")) > 0; whole == (number == 0) {
			t.Errorf("%s has the row %+v", name, key)
		}
	}
}
