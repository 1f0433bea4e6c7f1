// Package day holds the lab scenarios of an operator's ordinary day: mistakes on hosts and in Kubernetes, what the
// status says of them, and the settings that production needs. `make e2e-day` runs them.
package day
