// Package terraform tests the Terraform provider with the real OpenTofu, against real daemons on loopback.
package terraform
