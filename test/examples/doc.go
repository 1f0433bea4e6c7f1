// Package examples checks the Butane examples in deploy/ with the programs that read them. Run it with `make e2e-vm`.
package examples
