package plan

import (
	"fmt"
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/internal/atrest"
	"github.com/eyewall-k8s/eyewall/pkg/internal/keys"
	"github.com/eyewall-k8s/eyewall/pkg/state"
)

// inheritedConsequences says what a rotation does besides because the key, or its forebear, came from another tool.
func inheritedConsequences(s state.State, key keys.Key, podsWait time.Duration, now time.Time) (lines []string) {
	signer := desired.Signer(s, key.Name)
	inherited := s.GetAdoption() != nil && signer == 1
	public := s.Key(key.Name, signer).GetPublic()
	switch certs := desired.SignerCertificates(s, key.Name); {
	case key.EncryptsSecrets:
		scope, _ := atrest.ScopeOf(public) // The rotation could not have been planned with one that is damaged.
		if scope.PlainSecrets {
			lines = append(lines, "Secrets are written in plain text now, and are encrypted from then on; "+
				"earlier snapshots keep the plain ones, and etcd's files hold them until `ctl etcd defrag --compact`")
		}
		if others := scope.Encrypted(); len(others) > 0 {
			lines = append(lines, "the new key also encrypts these resources, which are written again too: "+strings.Join(others, ", "))
		}
	case key.SignsPods && strings.Count(string(public), "-----BEGIN") > 1:
		lines = append(lines, "the other public keys that the cluster was adopted with go with it, and so do their tokens")
	case len(certs) > 0:
		lines = key.Limits(certs, now)
	}
	if podsWait > 0 {
		lines = append(lines, fmt.Sprintf("for that, it waits for %s once every host trusts the new CA; `ctl operation skip-wait` goes on sooner",
			config.Duration(podsWait)))
	}
	if inherited && key.SignsKubelets {
		lines = append(lines, "the kubeconfigs that "+s.GetAdoption().GetTool()+" made, such as admin.conf, end with the old CA; "+
			"first give another to whatever uses one, such as a static pod of kube-vip")
	}
	return lines
}
