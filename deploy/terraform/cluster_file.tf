# This file and variables.tf need no provider.

locals {
  images = { for name, image in var.container_images : replace(name, "_", "-") => image if image != null && image != "" }
  image_versions = compact([
    for name in ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"] :
    try(regex(":(v1\\.\\d+\\.\\d+(?:-(?:alpha|beta|rc)\\.\\d+)?)(?:[-_][\\w.-]*)?(?:@.*)?$", local.images[name])[0], "")
  ])
  stated_version = try("v${trimprefix(var.kubernetes_version, "v")}", "")
  version        = try(local.image_versions[0], local.stated_version)

  overridable = [
    "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "coredns", "pause",
    "flannel", "flannel-cni", "cilium-agent", "cilium-operator",
  ]
  # An override with upstream's own image would hold back an upgrade, and poseidon's flannel-cni does not fit Eyewall's manifest.
  overrides = {
    for name, image in local.images : name => image if alltrue([
      contains(local.overridable, name),
      image != "registry.k8s.io/${name}:${local.version}",
      !strcontains(image, "poseidon/flannel-cni"),
    ])
  }

  network = contains(["calico", "kube-router"], lower(var.networking)) ? "none" : lower(var.networking)
  enabled = {
    for name in ["coredns", "kube_proxy", "flannel", "cilium"] : name => var.components.enable && var.components[name].enable != false
  }
  switches = {
    coredns   = local.enabled.coredns
    kubeProxy = local.enabled.kube_proxy && (local.network != "cilium" || var.components.kube_proxy.enable == true)
    cni       = lookup(local.enabled, local.network, true)
  }

  api_server = {
    hosts                = var.api_servers
    externalPort         = var.external_apiserver_port
    aggregation          = var.enable_aggregation
    serviceAccountIssuer = var.service_account_issuer
  }
  top = {
    apiVersion           = "eyewall/v1"
    kind                 = "Cluster"
    name                 = var.cluster_name
    kubernetesVersion    = local.version
    daemonSetTolerations = var.daemonset_tolerations
    cloudProvider        = var.cloud_provider
    nodePools            = [for name, pool in var.pools : merge(pool, { name = name })]
  }

  # merge goes one level deep, so each object that both the variables and the settings may fill is merged by itself.
  cluster_file = yamlencode(merge({ for field, value in local.top : field => value if value != null && value != "" }, var.settings, {
    apiServer = merge(
      { for field, value in local.api_server : field => value if value != null && value != "" },
      try(var.settings.apiServer, {}),
    )
    network = merge(
      { provider = local.network, podCIDR = var.pod_cidr, serviceCIDR = var.service_cidr, domain = var.cluster_domain_suffix },
      try(var.settings.network, {}),
    )
    components = merge(try(var.settings.components, {}), {
      for name, enable in local.switches : name => merge({ enable = enable }, try(var.settings.components[name], {}))
    })
    images = merge(try(var.settings.images, {}), { overrides = merge(local.overrides, try(var.settings.images.overrides, {})) })
  }))
}

output "cluster_file" {
  description = "The cluster file that the variables describe."
  value       = local.cluster_file
  sensitive   = true

  precondition {
    condition     = local.version != ""
    error_message = "kubernetes_version is required, because no image in container_images names the version. Give one such as v1.37.2."
  }
  precondition {
    condition     = contains(["", local.version], local.stated_version)
    error_message = "kubernetes_version is ${local.stated_version}, but container_images has ${local.version}. Make them agree."
  }
}
