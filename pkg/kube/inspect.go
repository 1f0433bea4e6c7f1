package kube

import (
	"context"
	"errors"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
)

// NodeView reads a host's own objects with its kubelet's credentials, for the checks that prove a change.
type NodeView struct {
	client *conn.Client
	node   string
}

// OpenNodeView connects lazily to the apiserver at a URL. The kubelet's files lie beneath root.
func OpenNodeView(root, nodeName, server string) (*NodeView, error) {
	return OpenNodeViewWith(root, bundle.KubeletKubeconfig, nodeName, server)
}

// OpenNodeViewWith is OpenNodeView for a kubelet whose kubeconfig is at another host path.
func OpenNodeViewWith(root, kubeconfig, nodeName, server string) (*NodeView, error) {
	client, err := kubeletClientAt(root, kubeconfig, server)
	return &NodeView{client, nodeName}, err
}

// Close ends every call.
func (v *NodeView) Close() { v.client.Close() }

// Lease returns the Lease that the kubelet renews.
func (v *NodeView) Lease(ctx context.Context) (*coordinationv1.Lease, error) {
	lease := &coordinationv1.Lease{}
	request := v.client.Coordination.Get().Namespace(corev1.NamespaceNodeLease).Resource("leases").Name(v.node)
	return lease, request.MaxRetries(0).Do(ctx).Into(lease)
}

// TryRenewal returns nil if the apiserver would let the kubelet renew its Lease. It changes nothing.
func (v *NodeView) TryRenewal(ctx context.Context) error {
	return v.client.Coordination.Patch(types.MergePatchType).Namespace(corev1.NamespaceNodeLease).Resource("leases").Name(v.node).
		Param("dryRun", metav1.DryRunAll).Body([]byte("{}")).MaxRetries(0).Do(ctx).Error()
}

// Node returns the host's Node.
func (v *NodeView) Node(ctx context.Context) (*corev1.Node, error) {
	node := &corev1.Node{}
	return node, v.client.Core.Get().Resource("nodes").Name(v.node).MaxRetries(0).Do(ctx).Into(node)
}

// Pods returns those that are bound to the host.
func (v *NodeView) Pods(ctx context.Context) ([]corev1.Pod, error) {
	var list corev1.PodList
	err := v.client.Core.Get().Resource("pods").Param("fieldSelector", "spec.nodeName="+v.node).MaxRetries(0).Do(ctx).Into(&list)
	return list.Items, err
}

// APIService returns the Service through which pods reach Kubernetes.
func (v *NodeView) APIService(ctx context.Context) (*corev1.Service, error) {
	service := &corev1.Service{}
	request := v.client.Core.Get().Namespace(metav1.NamespaceDefault).Resource("services").Name("kubernetes")
	return service, request.MaxRetries(0).Do(ctx).Into(service)
}

// CallKubelet has the apiserver call a node's kubelet, over the connection that logs and exec use.
func (c *Client) CallKubelet(ctx context.Context, nodeName string) error {
	err := c.conn.Core.Get().Resource("nodes").Name(nodeName).SubResource("proxy").Suffix("healthz").MaxRetries(0).Do(ctx).Error()
	if err != nil {
		return errors.New(conn.Bounded(err.Error()))
	}
	return nil
}
