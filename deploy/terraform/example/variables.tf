variable "controllers" {
  description = "Each controller's address, by its name."
  type        = map(string)
}

variable "workers" {
  description = "Each worker's address, by its name."
  type        = map(string)
}

variable "package_url" {
  description = "Where hosts download Eyewall's .deb."
  type        = string
}

variable "package_sha256" {
  description = "That file's SHA-256."
  type        = string
}

variable "kubernetes_version" {
  description = "A release such as v1.37.2."
  type        = string
}

variable "networking" {
  description = "The pod network."
  type        = string
  default     = "flannel"
}

variable "settings" {
  description = "More fields of the cluster file."
  type        = any
  default     = {}
}

variable "controller_token" {
  description = "A join token, for an apply that adds or replaces a controller."
  type        = string
  default     = null
  sensitive   = true
}
