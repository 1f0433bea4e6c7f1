// Package terraform runs the example of deploy/terraform with the real OpenTofu, on lab hosts. Run it with `make e2e-terraform`.
package terraform
