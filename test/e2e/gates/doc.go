// Package gates holds the lab scenarios in which every process stays healthy and the cluster would
// still break. `make e2e` runs the short form, and `make e2e-changes` all of them.
package gates
