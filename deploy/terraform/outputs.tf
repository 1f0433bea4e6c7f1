output "controller_user_data" {
  description = "User data for each controller, by its name."
  value       = { for name, host in data.eyewall_user_data.controller : name => host.user_data }
  sensitive   = true
}

output "worker_user_data" {
  description = "User data for the workers of each pool, by its name."
  value       = { for name, pool in data.eyewall_user_data.pool : name => pool.user_data }
  sensitive   = true
}

# These two come through eyewall_cluster, so that what uses them is made after the cluster is ready, and destroyed before it changes.

output "credentials" {
  description = "Terraform's own credentials, for other resources of the provider."
  value       = eyewall_cluster.this.credentials
  sensitive   = true
}

output "servers" {
  description = "The addresses that go with credentials."
  value       = eyewall_cluster.this.servers
}

output "admin_credentials" {
  description = "An admin's credentials file, for ctl."
  value       = eyewall_secrets.this.admin_credentials
  sensitive   = true
}

output "revision" {
  description = "The revision of the cluster's config."
  value       = eyewall_cluster.this.revision
}
