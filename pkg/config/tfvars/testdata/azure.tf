locals {
  stage = "test"
  name  = "gust-${local.stage}"
  zones = { test = "test.example.com", live = "example.com" }
}

variable "ranges" {
  type    = object({ pods = string })
  default = { pods = "10.64.0.0/16" }
}

module "gust" {
  source = "git@github.com:poseidon/typhoon.git//azure/flatcar-linux/kubernetes?depth=1&ref=v1.33.3"

  cluster_name   = local.name
  location       = "westeurope"
  dns_zone       = local.zones[local.stage]
  dns_zone_group = data.azurerm_resource_group.dns.name
  networking     = "flannel"
  pod_cidr       = var.ranges.pods
  components = {
    coredns = { enable = false, replicas = length(var.elsewhere) }
  }
}
