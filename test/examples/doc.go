// Package examples checks the Butane examples in deploy/, and the SDK's user data, with the programs that read them.
// Run it with `make e2e-vm`.
package examples
