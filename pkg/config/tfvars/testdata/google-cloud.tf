module "old" {
  source = "git::https://github.com/poseidon/typhoon//google-cloud/fedora-coreos/kubernetes?ref=v1.31.3"

  cluster_name  = "breeze"
  dns_zone      = "example.com"
  dns_zone_name = "example"
}

module "new" {
  source = "git::https://github.com/poseidon/typhoon//google-cloud/fedora-coreos/kubernetes?ref=v1.34.2"

  cluster_name  = "gale"
  dns_zone      = "example.com"
  dns_zone_name = "example"
}

module "cheap" {
  source = "git::https://github.com/poseidon/typhoon//google-cloud/fedora-coreos/kubernetes/workers?ref=v1.34.2"

  name        = "${module.new.cluster_name}-cheap"
  kubeconfig  = module.new.kubeconfig
  preemptible = true
}

module "dns" {
  source = "./modules/dns"
}
