package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
)

const forGoodKey = "for_good"

// noteForGood records in a plan that its resource goes with no successor, as all do when the cluster is destroyed.
// Delete cannot otherwise tell that from a replacement, after which the cluster must still work.
func noteForGood(ctx context.Context, request resource.ModifyPlanRequest, response *resource.ModifyPlanResponse) {
	var value []byte
	if request.Plan.Raw.IsNull() {
		value = []byte("true")
	}
	response.Diagnostics.Append(response.Private.SetKey(ctx, forGoodKey, value)...)
}

func goesForGood(ctx context.Context, request resource.DeleteRequest) bool {
	value, _ := request.Private.GetKey(ctx, forGoodKey)
	return len(value) > 0
}

// reportRevocation forgives a cluster that does not answer, unless what is revoked is being replaced. The cluster answered
// the plan, so the likely cause is that its machines were destroyed first.
func reportRevocation(diagnostics *diag.Diagnostics, what, command string, forGood bool, err error) {
	if forGood && unanswered(err) {
		diagnostics.AddWarning("Forgot "+what+" without revoking it",
			"If the cluster is being destroyed, nothing is left to do. Otherwise run `"+command+"` once it answers.\n\n"+err.Error())
		return
	}
	failed(diagnostics, "Cannot revoke "+what, err)
}

// replacing is for an argument that is fixed at creation.
func replacing() []planmodifier.String {
	return []planmodifier.String{stringplanmodifier.RequiresReplace()}
}

// lasting is for a computed attribute that no update changes.
func lasting() []planmodifier.String {
	return []planmodifier.String{stringplanmodifier.UseStateForUnknown()}
}
