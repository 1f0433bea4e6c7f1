package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// rotationConsequences says what stops working, and when.
func rotationConsequences(s state.State, rotation *storage.Rotation, now time.Time) []string {
	overlap := config.Duration(rotation.GetOverlap().AsDuration())
	end := "at the end"
	if overlap > 0 {
		end = fmt.Sprintf("after an overlap of %s", overlap)
	}
	lines := map[string][]string{
		state.Leaves: {
			"every host gets new certificates and keys; the old ones stay valid until they expire",
			"the control plane reloads them; kubelets do not, and restart, controllers one at a time and then workers in waves, while their pods keep running",
		},
		state.BootstrapToken: {
			end + ", the old token stops working, and with it each `ctl kubeconfig kubelet` made before; no running kubelet is affected",
		},
		state.KubernetesCA: {
			end + ", every kubeconfig made before stops working; print new ones with `ctl kubeconfig` (--keep-old delays that)",
			"so do certificates from Kubernetes' CSR API, and kubelets that nodelet does not run, unless they are renewed by then",
			"running pods that have read the old CA keep working, through a cross-certificate, and so keep trusting the old key; if that has leaked, restart them afterwards",
		},
		state.EtcdCA:        {end + ", etcd refuses certificates of the old CA, any that you copied for etcdctl or for monitoring included"},
		state.AggregationCA: {end + ", extension servers are told to refuse the old CA; one that reads its CA only at start keeps working, and trusts the old key until it restarts"},
		state.EyewallCA: {
			end + ", credentials of ctl that have not been used since the rotation began stop working (--keep-old delays that); those that are used renew themselves",
			"hosts will not trust a cluster that is restored from an earlier backup, so take a new one afterwards",
		},
		state.ServiceAccountKey: {
			end + ", tokens that the old key signed stop working: those of `kubectl create token`, and those of pods that read theirs only once",
			"an outside service that holds a copy of the cluster's public keys, such as a cloud's OIDC provider, needs the new one before it signs",
		},
		state.EncryptionKey: {
			"every Secret is written again, unchanged; earlier backups still restore, since they hold their own key, but earlier etcd snapshots alone do not",
		},
		state.SealingKey: {"raft's data is sealed anew; the keys in it stay the same, and earlier backups still restore"},
	}[rotation.GetKey()]

	var tokens []string
	for _, id := range slices.Sorted(maps.Keys(s.GetJoinTokens())) {
		if state.TokenStateAt(s.GetJoinTokens()[id], now) == state.TokenValid {
			tokens = append(tokens, id)
		}
	}
	switch list := strings.Join(tokens, ", "); {
	case len(tokens) > 0 && rotation.GetKey() == state.EyewallCA:
		lines = append(lines, end+", these join tokens, which pin the old CA, are revoked: "+list+"; make new ones once the rotation has begun")
	case len(tokens) > 0 && rotation.GetKey() == state.BootstrapToken:
		lines = append(lines, "these join tokens stay valid, and a host that joins with one gets the new token: "+list+"; `ctl join-token revoke` ends them")
	}
	if rotation.GetForce() {
		lines = append(lines, forceConsequence(rotation.GetKey()))
	}
	return lines
}

func forceConsequence(key string) string {
	if key == state.EyewallCA {
		return "a node that is absent throughout is locked out: remove it, reset it and join it again"
	}
	return "absent nodes are not waited for; each catches up when its nodelet next connects"
}
