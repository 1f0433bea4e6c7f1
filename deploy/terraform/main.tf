# An Eyewall cluster, on machines that the caller boots with this module's user data. See docs/terraform.md.

terraform {
  required_version = ">= 1.5"
  required_providers {
    eyewall = { source = "eyewall-k8s/eyewall" }
  }
}

variable "base_dir" {
  description = "The folder from which the paths in settings start, such as those of addons."
  type        = string
  default     = null
}

variable "wait_for_nodes" {
  description = "How many hosts, controllers included, must be ready before the cluster counts as made. By default, the controllers."
  type        = number
  default     = null
}

variable "timeout" {
  description = "How long to wait for the cluster, or for a change to it, such as 45m."
  type        = string
  default     = null
}

variable "credentials" {
  description = "An admin's credentials to use in place of the module's own, once those have been revoked."
  type        = string
  default     = null
  sensitive   = true
}

locals {
  credentials  = coalesce(var.credentials, eyewall_secrets.this.credentials)
  worker_pools = setsubtract(concat(["default"], keys(var.pools)), ["controller"])
  # With a token, the cluster exists already, and even the first controller's successor joins it.
  founder = nonsensitive(sensitive(var.controller_token == null)) ? keys(var.controllers)[0] : null
}

resource "eyewall_secrets" "this" {
  servers = values(var.controllers)
}

data "eyewall_user_data" "controller" {
  for_each = var.controllers

  role               = "controller"
  format             = var.user_data_format
  config             = local.cluster_file
  base_dir           = var.base_dir
  package_url        = var.package_url
  package_sha256     = var.package_sha256
  cni_plugins_url    = try(var.cni_plugins.url, null)
  cni_plugins_sha256 = try(var.cni_plugins.sha256, null)
  max_size           = var.user_data_max_size
  servers            = each.key == local.founder ? null : values(var.controllers)
  secrets_file       = each.key == local.founder ? eyewall_secrets.this.secrets_file : null
  other_servers      = each.key == local.founder ? slice(values(var.controllers), 1, length(var.controllers)) : null
  token              = each.key == local.founder ? null : coalesce(var.controller_token, eyewall_secrets.this.controller_token)
}

resource "eyewall_cluster" "this" {
  credentials    = local.credentials
  servers        = var.servers
  config         = local.cluster_file
  base_dir       = var.base_dir
  wait_for_nodes = coalesce(var.wait_for_nodes, length(var.controllers))
  timeout        = var.timeout
}

# Unlike the worker token of eyewall_secrets, these are made again after a rotation of the eyewall CA.
# They do not depend on eyewall_cluster, which may be waiting for the workers that need them.
resource "eyewall_join_token" "pool" {
  for_each = local.worker_pools

  credentials = local.credentials
  servers     = var.servers
  role        = "worker"
  pool        = each.key
  ttl         = "never"
}

data "eyewall_user_data" "pool" {
  for_each = local.worker_pools

  role               = "worker"
  format             = var.user_data_format
  config             = local.cluster_file
  base_dir           = var.base_dir
  package_url        = var.package_url
  package_sha256     = var.package_sha256
  cni_plugins_url    = try(var.cni_plugins.url, null)
  cni_plugins_sha256 = try(var.cni_plugins.sha256, null)
  max_size           = var.user_data_max_size
  servers            = values(var.controllers)
  token              = eyewall_join_token.pool[each.key].token
  leave_on_shutdown  = try(var.pools[each.key].ephemeral, false)
}
