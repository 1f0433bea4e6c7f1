package render

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// ciliumRBAC grants what Cilium needs for the features that are on. Its own API group is granted
// whole, to read for the agent and to write for the operator, because each release adds kinds to it.
func ciliumRBAC() []runtime.Object {
	const ciliumGroup, crdGroup = "cilium.io", "apiextensions.k8s.io"
	all, crds := []string{rbacv1.ResourceAll}, []string{"customresourcedefinitions"}
	read := []string{"get", "list", "watch"}
	observe := []rbacv1.PolicyRule{
		allow(corev1.GroupName, []string{"endpoints", "namespaces", "nodes", "pods", "services"}, read...),
		allow(discoveryv1.GroupName, []string{"endpointslices"}, read...),
		allow("networking.k8s.io", []string{"networkpolicies"}, read...),
		allow(crdGroup, crds, read...),
		allow(ciliumGroup, all, read...),
	}

	agent := identity(ciliumAgentName, slices.Concat(observe, []rbacv1.PolicyRule{
		allow(ciliumGroup, []string{"ciliumidentities", "ciliumnodes"}, "create", "update"),
		allow(ciliumGroup, []string{"ciliumnodes/status"}, "update"),
		allow(ciliumGroup, []string{"ciliumendpoints"}, "create", "patch", "delete"),
		allow(ciliumGroup, []string{"ciliumbgpnodeconfigs/status", "ciliumendpoints/status", "ciliuml2announcementpolicies/status"}, "patch"),
	})...)
	agentRole, agentBinding := systemRole(ciliumAgentName, allow(corev1.GroupName, []string{"configmaps"}, read...))

	operator := identity(ciliumOperatorName, slices.Concat(observe, []rbacv1.PolicyRule{
		allow(ciliumGroup, all, "create", "update", "patch", "delete", "deletecollection"),
		allow(crdGroup, crds, "create", "update"),
		// It restarts DNS pods that started before Cilium did.
		allow(corev1.GroupName, []string{"pods"}, "delete"),
		// It clears a node's taint and network condition once the agent is up.
		allow(corev1.GroupName, []string{"nodes", "nodes/status"}, "patch"),
		allow(corev1.GroupName, []string{"services/status"}, "update", "patch"),
	})...)
	annotateConfig := allow(corev1.GroupName, []string{"configmaps"}, "patch")
	annotateConfig.ResourceNames = []string{ciliumConfigName}
	operatorRole, operatorBinding := systemRole(ciliumOperatorName,
		annotateConfig,
		allow(corev1.GroupName, []string{"configmaps"}, read...),
		allow("coordination.k8s.io", []string{"leases"}, "create", "get", "update"),
		// It looks for a ztunnel DaemonSet to clean up even while that feature is off.
		allow(appsv1.GroupName, []string{"daemonsets"}, "get", "list", "watch", "delete"),
	)
	return append(slices.Concat(agent, operator), agentRole, agentBinding, operatorRole, operatorBinding)
}
