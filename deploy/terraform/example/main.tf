terraform {
  required_providers {
    eyewall = { source = "eyewall-k8s/eyewall" }
  }
}

module "cluster" {
  source = "../"

  cluster_name       = "prod"
  kubernetes_version = var.kubernetes_version
  networking         = var.networking
  settings           = var.settings
  package_url        = var.package_url
  package_sha256     = var.package_sha256

  controllers      = var.controllers
  controller_token = var.controller_token
  servers          = [for machine in module.controller : machine.address]
  wait_for_nodes   = length(var.controllers) + length(var.workers)
}

module "controller" {
  source   = "./machine"
  for_each = var.controllers

  name      = each.key
  address   = each.value
  user_data = module.cluster.controller_user_data[each.key]
}

module "worker" {
  source   = "./machine"
  for_each = var.workers

  name      = each.key
  address   = each.value
  user_data = module.cluster.worker_user_data["default"]
}

# These drain and remove a host before its machine is destroyed or replaced.
resource "eyewall_node" "controller" {
  for_each = var.controllers

  credentials = module.cluster.credentials
  servers     = module.cluster.servers
  name        = each.key
  machine_id  = module.controller[each.key].id
}

resource "eyewall_node" "worker" {
  for_each   = var.workers
  depends_on = [eyewall_node.controller]

  credentials = module.cluster.credentials
  servers     = module.cluster.servers
  name        = each.key
  machine_id  = module.worker[each.key].id
}

output "admin_credentials" {
  value     = module.cluster.admin_credentials
  sensitive = true
}
