// Package release takes a lab cluster under load from the latest release, called old here, to this checkout, called new.
// Its test has the build tag lab, and with -short leaves out the steps that are marked long.
package release
