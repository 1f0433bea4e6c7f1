package takeover

import (
	"encoding/pem"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
)

func typhoon() tool {
	return tool{
		kubeconfigs: []string{bundle.KubernetesDir + "/pki/admin.conf"},
		readHost:    readTyphoonHost,
		etcdIsUnit:  true,
		findKey: func(string) string {
			return "Typhoon keeps it in Terraform's state, so give this cluster's with --terraform-state FILE; " + pullState
		},
		upgrade: "Typhoon, which means a new cluster from a later release",
	}
}

func readTyphoonHost(o Options, f *Facts) {
	readEtcdUnit(o, f)
	f.Changes = append(f.Changes,
		"Terraform will not know of the adoption: a host that it or a scaling group creates starts as Typhoon's. "+
			"Give new hosts Eyewall's first-boot config, and let no `terraform apply` replace a controller",
		"Terraform's state holds the keys of the CAs and of service accounts, and a token for kubelets that never expires; "+
			"guard it until `ctl rotate all` has ended and you have deleted that token's Secret")
	if o.TerraformState == "" {
		return
	}
	var certificates [][]byte
	for _, ca := range authorities() {
		path := f.onHost(bundle.APIServer, f.flags(bundle.APIServer).value(ca.flag))
		// One that cannot be read is told with the other files that the flags name.
		if text, err := o.readFile(path); err == nil {
			for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
				certificates = append(certificates, block.Bytes)
			}
		}
	}
	keys, err := keysFromState(o.TerraformState, certificates)
	if err != nil {
		f.obstaclef("--terraform-state: %v", err)
	}
	f.PrivateKeys = append(f.PrivateKeys, keys...)
}
