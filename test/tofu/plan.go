package tofu

import (
	"encoding/json"
	"maps"
	"strings"
	"testing"
)

// PlanFile is where Plan saves its plan, in the folder.
const PlanFile = "saved.tfplan"

// Plan is a run of `tofu plan`. Its Status is 0 with no changes, 2 with some, and 1 after an error.
type Plan struct {
	Result
	folder *Folder
}

// Plan makes a plan and saves it as PlanFile.
func (f *Folder) Plan(args ...string) Plan {
	return Plan{f.Run(append([]string{"plan", "-detailed-exitcode", "-out=" + PlanFile}, args...)...), f}
}

// Empty ends the test unless the plan changes nothing.
func (p Plan) Empty(t testing.TB) Plan {
	t.Helper()
	p.exits(t, 0)
	return p
}

// JSON returns the folder's latest plan, as `tofu show -json` prints it.
func (p Plan) JSON(t testing.TB) string {
	t.Helper()
	return p.folder.Run("show", "-json", PlanFile).OK(t).Stdout
}

// Changes ends the test unless the plan does just this to managed resources. want has an action for each address:
// "create", "update", "delete", "forget", or for a replacement "delete,create" or "create,delete".
func (p Plan) Changes(t testing.TB, want map[string]string) Plan {
	t.Helper()
	p.exits(t, 2)
	var plan struct {
		Changes []struct {
			Address, Mode string
			Change        struct{ Actions []string }
		} `json:"resource_changes"`
	}
	check(t, json.Unmarshal([]byte(p.JSON(t)), &plan))
	got := map[string]string{}
	for _, change := range plan.Changes {
		if action := strings.Join(change.Change.Actions, ","); change.Mode == "managed" && action != "no-op" {
			got[change.Address] = action
		}
	}
	if !maps.Equal(got, want) {
		t.Fatalf("the plan has %v, want %v: %s", got, want, p.Result)
	}
	return p
}
