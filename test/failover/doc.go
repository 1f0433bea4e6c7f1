// Package failover tests the loss and replacement of controllers, with the real programs, raft, etcd
// and kube-apiserver on loopback addresses. It needs no root.
package failover
