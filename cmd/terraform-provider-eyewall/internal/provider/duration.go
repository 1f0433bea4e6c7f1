package provider

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/eyewall-k8s/eyewall/pkg/config"
)

// validDuration accepts a duration as the cluster file has them, days included, or one of the words.
func validDuration(words ...string) []validator.String {
	return []validator.String{durationValidator{words}}
}

type durationValidator struct{ words []string }

func (durationValidator) Description(context.Context) string {
	return `a duration, such as "30m" or "7d"`
}

func (v durationValidator) MarkdownDescription(ctx context.Context) string { return v.Description(ctx) }

func (v durationValidator) ValidateString(_ context.Context, request validator.StringRequest, response *validator.StringResponse) {
	value := request.ConfigValue
	if value.IsNull() || value.IsUnknown() || slices.Contains(v.words, value.ValueString()) {
		return
	}
	var d config.Duration
	err := d.UnmarshalText([]byte(value.ValueString()))
	if err == nil && d <= 0 {
		err = errors.New("it must be more than zero")
	}
	if err != nil {
		detail := request.Path.String() + ": " + err.Error()
		for _, word := range v.words {
			detail += `, or "` + word + `"`
		}
		response.Diagnostics.AddAttributeError(request.Path, "Invalid duration", detail)
	}
}

// durationOr reads an attribute that validDuration has passed. It returns fallback for one that holds no duration.
func durationOr(value types.String, fallback time.Duration) time.Duration {
	var d config.Duration
	if d.UnmarshalText([]byte(value.ValueString())) != nil || d <= 0 {
		return fallback
	}
	return d.Std()
}
