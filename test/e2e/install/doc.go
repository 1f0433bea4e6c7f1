// Package install brings up clusters from the programs as users install them. Run it with `make e2e-install`.
package install
