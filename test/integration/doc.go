// Package integration tests the three programs as their users run them, with no root: as processes on
// loopback addresses, beside a real etcd and Kubernetes control plane that run with the rendered flags.
package integration
