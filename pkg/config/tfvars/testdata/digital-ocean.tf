module "eddy" {
  source = "../vendor/typhoon/digital-ocean/fedora-coreos/kubernetes"

  cluster_name     = "eddy"
  region           = "ams3"
  dns_zone         = format("%s.%s", "do", "example.com")
  os_image         = data.digitalocean_image.coreos.id
  ssh_fingerprints = [digitalocean_ssh_key.ops.fingerprint]
  service_cidr     = "10.96.0.0/20"
}
