variable "server" {
  type = string
}

resource "eyewall_secrets" "this" {
  servers = [var.server]
}

locals {
  credentials = eyewall_secrets.this.credentials
}

resource "terraform_data" "c1" {
  provisioner "local-exec" {
    command     = "printf %s \"$SECRETS\" >secrets.yaml && : >c1.booted"
    environment = { SECRETS = eyewall_secrets.this.secrets_file }
  }
}

resource "eyewall_join_token" "workers" {
  credentials = local.credentials
  role        = "worker"
  uses        = 1
}

data "eyewall_user_data" "w1" {
  role           = "worker"
  config         = file("cluster.yaml")
  servers        = [var.server]
  token          = eyewall_join_token.workers.token
  package_url    = "https://packages.example/eyewall.deb"
  package_sha256 = sha256("")
}

resource "terraform_data" "w1" {
  input = data.eyewall_user_data.w1.user_data

  provisioner "local-exec" {
    command     = "printf %s \"$TOKEN\" >w1.token && : >w1.booted"
    environment = { TOKEN = eyewall_join_token.workers.token }
  }
}

resource "eyewall_cluster" "this" {
  credentials = local.credentials
  config      = file("cluster.yaml")
  wait_for    = "api"
  depends_on  = [terraform_data.c1]
}

resource "eyewall_node" "this" {
  for_each    = { c1 = terraform_data.c1.id, w1 = terraform_data.w1.id }
  credentials = local.credentials
  name        = each.key
  machine_id  = each.value
  depends_on  = [eyewall_cluster.this]
}

resource "eyewall_access" "monitor" {
  credentials = local.credentials
  name        = "monitor"
  role        = "viewer"
}

data "eyewall_status" "this" {
  credentials = local.credentials
  depends_on  = [eyewall_node.this]
}

ephemeral "eyewall_kubeconfig" "this" {
  credentials = local.credentials
  depends_on  = [eyewall_cluster.this]
}

# Like a provider's block, a provisioner may read an ephemeral value.
resource "terraform_data" "kubernetes" {
  provisioner "local-exec" {
    command = <<-EOT
      printf %s "$KUBECONFIG" >kubeconfig; printf %s "$HOST" >host; printf %s "$CA" >ca
      printf %s "$CERTIFICATE" >certificate; printf %s "$KEY" >key
    EOT
    environment = {
      KUBECONFIG  = ephemeral.eyewall_kubeconfig.this.kubeconfig
      HOST        = ephemeral.eyewall_kubeconfig.this.host
      CA          = ephemeral.eyewall_kubeconfig.this.cluster_ca_certificate
      CERTIFICATE = ephemeral.eyewall_kubeconfig.this.client_certificate
      KEY         = ephemeral.eyewall_kubeconfig.this.client_key
    }
  }
}

output "tokenid" {
  value = eyewall_join_token.workers.id
}

output "viewer" {
  value     = eyewall_access.monitor.issued_credentials
  sensitive = true
}

output "workerid" {
  value = eyewall_node.this["w1"].id
}

output "cluster" {
  value = data.eyewall_status.this.name
}

output "leader" {
  value = data.eyewall_status.this.leader
}

output "nodes" {
  value = [for node in data.eyewall_status.this.nodes : "${node.role} ${node.name}"]
}
