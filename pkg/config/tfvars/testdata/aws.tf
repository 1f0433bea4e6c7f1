provider "aws" {
  region = "eu-west-1"
}

module "squall" {
  source = "git::https://github.com/poseidon/typhoon//aws/fedora-coreos/kubernetes?ref=v1.34.1"

  cluster_name = "squall"
  dns_zone     = "aws.example.com"
  dns_zone_id  = aws_route53_zone.clusters.zone_id

  ssh_authorized_key = file("~/.ssh/id_ed25519.pub")
  controller_count   = 3
  worker_count       = var.busy ? 12 : 2
  worker_node_labels = ["tier=general", "example.com/spare"]
  worker_snippets    = [for name in ["disks", "hunter2"] : templatefile("${path.module}/${name}.yaml", {})]

  daemonset_tolerations = ["gpu"]
  depends_on            = [aws_route53_zone.clusters]
}

module "squall_gpu" {
  source = "git::https://github.com/poseidon/typhoon//aws/fedora-coreos/kubernetes/workers?ref=v1.34.1"

  name        = "gpu"
  vpc_id      = module.squall.vpc_id
  kubeconfig  = module.squall.kubeconfig
  node_labels = ["accelerator=true"]
  node_taints = ["gpu=true:NoSchedule"]
}

resource "local_file" "kubeconfig" {
  content  = module.squall.kubeconfig-admin
  filename = "${path.root}/kubeconfig"
}
