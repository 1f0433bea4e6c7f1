# One Debian machine on EC2. This file has never been run: the test swaps it for a lab's machine.
# For another cloud, write your own with the same variables and outputs.
#
# It expects a subnet and a security group that are both named eyewall. The subnet must reach the internet, and Terraform the subnet.
# docs/hosts.md has the ports.

terraform {
  required_providers {
    aws = { source = "hashicorp/aws" }
  }
}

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

data "aws_subnet" "this" {
  tags = { Name = "eyewall" }
}

data "aws_security_group" "this" {
  name   = "eyewall"
  vpc_id = data.aws_subnet.this.vpc_id
}

data "aws_ssm_parameter" "debian" {
  name = "/aws/service/debian/release/12/latest/amd64"
}

resource "aws_instance" "this" {
  ami                    = data.aws_ssm_parameter.debian.value
  instance_type          = "t3.medium"
  subnet_id              = data.aws_subnet.this.id
  vpc_security_group_ids = [data.aws_security_group.this.id]
  private_ip             = var.address
  tags                   = { Name = var.name }
  # A node is named after its host.
  user_data = "${var.user_data}\nhostname: ${jsonencode(var.name)}\n"

  root_block_device {
    volume_size = 30
    encrypted   = true
  }

  # User data holds secrets. One hop keeps it from the pods that are not on the host's network.
  metadata_options {
    http_tokens                 = "required"
    http_put_response_hop_limit = 1
  }

  # User data is read at the first boot only. Later changes reach a host through Eyewall.
  lifecycle {
    ignore_changes = [user_data, ami]
  }
}

output "id" {
  value = aws_instance.this.id
}

output "address" {
  value = aws_instance.this.private_ip
}
