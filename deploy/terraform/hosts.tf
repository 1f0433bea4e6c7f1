# What the module must know of the hosts, which its caller makes.

variable "controllers" {
  description = "The address at which hosts reach each controller, by its name. The first in the order of names creates the cluster."
  type        = map(string)
  nullable    = false

  validation {
    condition     = length(var.controllers) > 0
    error_message = "A cluster needs a controller. Give one, three or five, as in { c1 = \"10.0.0.11\" }."
  }
}

variable "servers" {
  description = <<-EOT
    The addresses at which Terraform reaches the controllers. Take them from the machines' own attributes, and not from a variable:
    that is what keeps the controllers until a destroy has removed the workers and revoked the tokens.
  EOT
  type        = list(string)
  nullable    = false
}

variable "controller_token" {
  description = "For a controller that is added or replaced after the first apply: a token from `ctl join-token create --role controller`."
  type        = string
  default     = null
  sensitive   = true
}

variable "user_data_format" {
  description = "cloud-init, for Debian or Ubuntu, or ignition, for Flatcar."
  type        = string
  default     = "cloud-init"
  nullable    = false
}

variable "package_url" {
  description = "Where a new host downloads Eyewall: the .deb for cloud-init, or the archive for Ignition."
  type        = string
  nullable    = false
}

variable "package_sha256" {
  description = "That file's SHA-256, from SHA256SUMS."
  type        = string
  nullable    = false
}

variable "cni_plugins" {
  description = "For Ignition only: where a new host downloads the archive of the CNI plugins, and its SHA-256."
  type        = object({ url = string, sha256 = string })
  default     = null
}

variable "user_data_max_size" {
  description = "The most bytes of user data that a machine takes. By default 16384, as on EC2."
  type        = number
  default     = null
}
