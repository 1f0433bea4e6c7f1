package userdata_test

import (
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/secrets"
	"github.com/eyewall-k8s/eyewall/pkg/userdata"
)

func ExampleMake() {
	cluster, err := config.Load([]byte("name: prod\nkubernetesVersion: v1.37.2\n"), config.Options{})
	if err != nil {
		log.Fatal(err)
	}
	set, err := secrets.New([]string{"192.0.2.11:7443"}, time.Now()) // Keep set.Admin: it is the way into the cluster.
	if err != nil {
		log.Fatal(err)
	}
	deb := userdata.Download{URL: "https://files.example/eyewall_amd64.deb", SHA256: strings.Repeat("0", 64)}

	for _, host := range []userdata.Options{
		{Role: userdata.Controller, Cluster: cluster, Package: deb, Secrets: set.Secrets},
		{Role: userdata.Worker, Cluster: cluster, Package: deb, Token: &set.WorkerToken, Servers: set.Admin.Servers},
	} {
		data, err := userdata.Make(host)
		if err != nil {
			log.Fatal(err)
		}
		header, _, _ := strings.Cut(string(data), "\n")
		fmt.Println(host.Role, header)
	}
	// Output:
	// controller #cloud-config
	// worker #cloud-config
}
