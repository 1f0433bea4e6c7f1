module "attic" {
  source = "github.com/poseidon/typhoon//bare-metal/flatcar-linux/kubernetes?ref=v1.33.2"

  cluster_name           = "attic"
  matchbox_http_endpoint = "http://matchbox.example.com:8080"
  k8s_domain_name        = "api.example.com."
  ssh_authorized_key     = var.key

  controllers = [{ name = "n1", mac = lower(libvirt_domain.n1.mac), domain = "n1.example.com" }]
  workers     = [for name, host in var.workers : merge(host, { name = name })]

  worker_node_labels = {
    n2 = ["disk=ssd"]
    n3 = ["disk=ssd"]
    n4 = ["disk=ssd"]
  }
  worker_node_taints = {
    n4 = ["storage:NoSchedule"]
  }
}

module "attic_spare" {
  source   = "github.com/poseidon/typhoon//bare-metal/flatcar-linux/kubernetes/worker?ref=v1.33.2"
  for_each = var.spares

  name        = each.key
  kubeconfig  = module.attic.kubeconfig
  node_labels = ["spare=yes"]
}
