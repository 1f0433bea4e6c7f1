package client_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/client"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func ExampleContextFile() {
	path, err := client.ContextFile("prod")
	if err != nil {
		log.Fatal(err)
	}
	c, err := client.OpenRenewing(path, func(err error) { log.Print(err) })
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	response, err := c.GetStatus(ctx, &pb.GetStatusRequest{})
	fmt.Println(response.GetStatus().GetReady(), err)
}
