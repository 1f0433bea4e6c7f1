// Package kube tests pkg/kube against real etcd and kube-apiserver processes.
//
// No controller manager or kubelet runs: where their work matters, a test writes the status that
// they would. An apiserver has one inventory, so the tests that share one take turns.
package kube
