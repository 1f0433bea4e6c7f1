package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestDiffHidesTheWholeValueOfASecretFlag(t *testing.T) {
	with := func(flag string) *Cluster {
		return mustLoad(t,
			minimal+fmt.Sprintf("apiServer: {extraArgs: [%q, --v=2]}\nnodePools: [{name: p, kubelet: {extraArgs: [%[1]q]}}]", flag))
	}
	for _, flag := range []string{
		"--oidc-client-secret=" + secret, "--password=a," + secret, "--Auth_Token=a " + secret, `--token="` + secret, "--token=a]'" + secret,
	} {
		name, _, _ := strings.Cut(strings.ReplaceAll(flag, "_", "-"), "=")
		for _, changes := range [][]Change{Diff(mustLoad(t, minimal), with(flag)), Diff(with(flag), with(flag+"2"))} {
			all := fmt.Sprint(changes)
			if strings.Contains(all, secret) || strings.Count(all, name+"=(hidden)") < 2 || !strings.Contains(all, "--v=2") {
				t.Errorf("%s shows as %s", flag, all)
			}
		}
	}
	for _, flag := range []string{"--token-auth-file=/etc/tokens", "--service-account-max-token-expiration=1h"} {
		if all := fmt.Sprint(Diff(mustLoad(t, minimal), with(flag))); !strings.Contains(all, flag) {
			t.Errorf("%s is no secret, and shows as %s", flag, all)
		}
	}
}

func TestDiffHidesTheSignatureOfAMirror(t *testing.T) {
	signed := mustLoad(t, minimal+"kubelet: {downloadURL: 'https://a.example.com/{version}/kubelet?sig="+secret+"'}")
	if all := fmt.Sprint(Diff(mustLoad(t, minimal), signed)); strings.Contains(all, secret) || !strings.Contains(all, "/kubelet?(hidden)") {
		t.Errorf("got %s", all)
	}
}

func TestAURLsSecretIsHiddenWhereverItStands(t *testing.T) {
	for _, field := range []string{
		"apiServer: {extraArgs: ['--x-url=https://a.example.com:8443/?sig=%s']}",
		"apiServer: {extraArgs: ['--x-url=https://user:%s@a.example.com']}",
		"kubelet: {config: {tracing: {endpoint: 'https://a.example.com/?sig=%s'}, maxPods: 0}}",
	} {
		c := mustLoad(t, minimal+fmt.Sprintf(field, secret))
		redacted, hidden := c.Redacted()
		shown := fmt.Sprint(Diff(mustLoad(t, minimal), c), string(redacted.JSON()))
		if strings.Contains(shown, secret) || !strings.Contains(fmt.Sprint(hidden), secret) || !strings.Contains(string(c.JSON()), secret) {
			t.Errorf("%s shows as %s", field, shown)
		}
	}
}
