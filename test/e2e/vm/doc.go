// Package vm takes a default cluster through its life on booted Debian machines. Run it with make e2e-vm.
package vm
