package nodelet

import "testing"

func TestOnlyAnErrorThatStillStandsIsQuoted(t *testing.T) {
	const (
		refused    = `E0102 status.go:107] "Unable to register node with API server" err="nodes \"w1\" is forbidden" node="w1"` + "\n"
		registered = `I0102 kubelet_node_status.go:78] "Successfully registered node" node="w1"` + "\n"
	)
	for log, want := range map[string]string{
		"":                                    "",
		refused + registered:                  "",
		registered + refused + "chatter":      `nodes "w1" is forbidden`,
		`Unable to register node err="cut of`: `"cut of`,
	} {
		if got := lastError([]byte(log), "Successfully registered node", "Unable to register node"); got != want {
			t.Errorf("%q gave %q", log, got)
		}
	}
}
