// Package e2e holds the lab scenarios, which drive the real programs on hosts with real kubelets.
// They have the build tag "lab" and need root; `make e2e` runs them.
//
// Each top-level test has a cluster of its own. Its steps run in order, and a step that changes the
// cluster's settings leaves them changed for those that follow.
package e2e
