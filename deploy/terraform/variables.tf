# The variables of Typhoon's bootstrap module. Each means what it does to `ctl config import`, and has the same default.

variable "cluster_name" {
  description = "The cluster's name. It can never change."
  type        = string
  nullable    = false
}

variable "api_servers" {
  description = "Names or addresses of a load balancer for the Kubernetes API. Without one, each host balances over the controllers."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "etcd_servers" {
  description = "Not used: etcd runs on every controller, and needs no names."
  type        = list(string)
  default     = []
}

variable "networking" {
  description = "The pod network: cilium, flannel, routed or none. calico and kube-router mean none, so add theirs as an addon."
  type        = string
  default     = "cilium"
  nullable    = false
}

variable "pod_cidr" {
  description = "The range of pods' addresses. It can never change."
  type        = string
  default     = "10.20.0.0/14"
  nullable    = false
}

variable "service_cidr" {
  description = "The range of Services' addresses. It can never change."
  type        = string
  default     = "10.3.0.0/24"
  nullable    = false
}

variable "container_images" {
  description = "Images to use in place of Eyewall's, by names such as kube_apiserver. Those that Eyewall does not run are left out."
  type        = map(string)
  default     = {}
  nullable    = false
}

variable "enable_aggregation" {
  description = "Whether the apiserver has the aggregation layer."
  type        = bool
  default     = true
  nullable    = false
}

variable "daemonset_tolerations" {
  description = "Keys of taints that kube-proxy and the pod network tolerate."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "external_apiserver_port" {
  description = "The port that clients dial on api_servers."
  type        = number
  default     = 6443
  nullable    = false
}

variable "cluster_domain_suffix" {
  description = "The DNS suffix of Services."
  type        = string
  default     = "cluster.local"
  nullable    = false
}

variable "components" {
  description = "What Eyewall installs. enable = false turns all off. Beside Cilium, kube-proxy runs only if its own enable is true."
  type = object({
    enable     = optional(bool, true)
    coredns    = optional(object({ enable = optional(bool) }), {})
    kube_proxy = optional(object({ enable = optional(bool) }), {})
    flannel    = optional(object({ enable = optional(bool) }), {})
    cilium     = optional(object({ enable = optional(bool) }), {})
  })
  default  = {}
  nullable = false
}

variable "service_account_issuer" {
  description = "The iss of service account tokens, if not Kubernetes' usual one."
  type        = string
  default     = null
}

variable "cloud_provider" {
  description = "external, if a cloud controller manager initialises the Nodes."
  type        = string
  default     = null
}

# The rest of the cluster file.

variable "kubernetes_version" {
  description = "A release such as v1.37.2. It is required unless a Kubernetes image in container_images names one."
  type        = string
  default     = null
}

variable "pools" {
  description = "The cluster file's nodePools, by name: { gpu = { taints = [\"gpu=true:NoSchedule\"] } }. The pool default always exists."
  type        = any
  default     = {}
  nullable    = false

  validation {
    condition     = can([for name in keys(var.pools) : keys(var.pools[name])])
    error_message = "pools must map each pool's name to its fields, as in { spot = { ephemeral = true } }."
  }
}

variable "settings" {
  description = "More fields of the cluster file, laid over those of the other variables: { apiServer = { extraArgs = [\"--v=2\"] } }."
  type        = any
  default     = {}
  nullable    = false

  validation {
    condition     = can(keys(var.settings))
    error_message = "settings must be an object with fields of the cluster file. For YAML, write yamldecode(file(\"settings.yaml\"))."
  }
  validation {
    condition     = !can(var.settings.nodePools)
    error_message = "Give nodePools in the variable pools, so that each gets a token and user data."
  }
}
