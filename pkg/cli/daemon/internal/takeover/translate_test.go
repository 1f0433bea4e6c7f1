package takeover

import (
	goflag "flag"
	"os"
	"testing"
)

var update = goflag.Bool("update", false, "rewrite the golden files")

func TestThePlanOfAStockCluster(t *testing.T) {
	p := newSite(t).adoptable()
	for name, got := range map[string]string{"cluster.yaml": string(p.File), "plan.txt": p.Report()} {
		name = "testdata/kubeadm/" + name
		if *update {
			if err := os.WriteFile(name, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if want, _ := os.ReadFile(name); got != string(want) {
			t.Errorf("%s differs; -update rewrites it:\n%s", name, got)
		}
	}
	t.Log(p.Cluster.WarningsOfAdopted())
}
