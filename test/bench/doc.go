// Package bench measures Eyewall beside kubeadm and etcd. It holds benchmarks, and no timed test.
package bench
