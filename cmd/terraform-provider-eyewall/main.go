// Command terraform-provider-eyewall is the provider for Terraform and OpenTofu, which start it themselves.
package main

import (
	"context"
	"flag"
	"log"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"

	"github.com/eyewall-k8s/eyewall/cmd/terraform-provider-eyewall/internal/provider"
)

func main() {
	debug := flag.Bool("debug", false, "keep running, and print how Terraform attaches to this process")
	flag.Parse()
	options := providerserver.ServeOpts{Address: "registry.opentofu.org/eyewall-k8s/eyewall", Debug: *debug}
	if err := providerserver.Serve(context.Background(), provider.New, options); err != nil {
		log.Fatal(err)
	}
}
