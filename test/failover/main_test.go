package failover

import (
	"flag"
	"testing"

	"github.com/eyewall-k8s/eyewall/test/loopback"
)

func TestMain(m *testing.M) {
	// The longest tests wait on the product's timers and use no core meanwhile. -parallel still overrides this.
	if err := flag.Set("test.parallel", "5"); err != nil {
		panic(err)
	}
	loopback.Main(m)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
