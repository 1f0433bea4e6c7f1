# A lab host, in place of the example's machine. The two calls stand for a cloud's provider: they go to the test, never to the host.

variable "name" {
  type = string
}

variable "address" {
  type = string
}

variable "user_data" {
  type      = string
  sensitive = true
}

resource "terraform_data" "this" {
  input            = { name = var.name, address = var.address }
  triggers_replace = var.address

  provisioner "local-exec" {
    command     = "printenv USER_DATA | curl -fsS -X PUT --data-binary @- 10.99.0.1:8080/machines/${var.name}?address=${var.address}"
    environment = { USER_DATA = var.user_data }
  }

  provisioner "local-exec" {
    when    = destroy
    command = "curl -fsS -X DELETE 10.99.0.1:8080/machines/${self.input.name}"
  }
}

output "id" {
  value = terraform_data.this.id
}

output "address" {
  value = terraform_data.this.output.address
}
