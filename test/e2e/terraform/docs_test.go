package terraform

import (
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/test/expect"
)

func TestThePageHasTheExample(t *testing.T) {
	example := expect.File(t, moduleDir+"/example/main.tf")
	if !strings.Contains(expect.File(t, "../../../docs/terraform.md"), "```hcl\n"+example+"```\n") {
		t.Error("the example in docs/terraform.md is not deploy/terraform/example/main.tf; copy the file into the page")
	}
}
