package client_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/status"

	"github.com/eyewall-k8s/eyewall/pkg/client"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// test/failover runs these examples against a cluster, from a module of their own.

func open() *client.Client {
	c, err := client.Open(os.Getenv("EYEWALL_CONFIG"))
	if err != nil {
		log.Fatal(err)
	}
	return c
}

func ExampleClient_Nodes() {
	c := open()
	defer c.Close()
	nodes, err := c.Nodes(context.Background())
	if err != nil {
		log.Panic(err)
	}
	for _, node := range nodes {
		fmt.Println(node.GetName(), "is in the pool", node.GetPool())
	}
}

// Make a change, and wait until it has been rolled out or undone.
func ExampleClient_WaitOperation() {
	ctx, c := context.Background(), open()
	defer c.Close()
	accepted, err := c.ApplyChange(ctx, &pb.ApplyChangeRequest{
		Change: &pb.Change{Kind: &pb.Change_Set{Set: &pb.Assignments{Assignments: []string{"kubelet.config.maxPods=64"}}}},
	})
	if err != nil {
		log.Panic(err)
	}
	if accepted.GetOperation() == nil {
		fmt.Println("nothing to change")
		return
	}
	ended, err := c.WaitOperation(ctx, accepted.GetOperation().GetId(), func(op *pb.Operation) { log.Println(op.GetPhase()) })
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(ended.GetState(), ended.GetFailure().GetMessage())
}

// Read the config, change a field, show the plan and roll it out.
func ExampleClient_ApplyConfig() {
	ctx, c := context.Background(), open()
	defer c.Close()
	live, err := c.Config(ctx)
	if err != nil {
		log.Panic(err)
	}
	live.Cluster.Rollout.MaxUnavailable = "25%"
	change := client.ConfigChange{Cluster: live.Cluster, IfRevision: live.Revision}
	plan, err := c.PlanConfig(ctx, change)
	if err != nil {
		log.Panic(err)
	}
	fmt.Print(client.DescribePlan(plan))
	revision, err := c.ApplyConfig(ctx, change, nil)
	if err != nil {
		log.Panic(err) // For a change that was undone, it quotes the cause.
	}
	fmt.Println("rolled out revision", revision)
}

// A refusal names each field at fault.
func ExampleClient_fieldViolations() {
	c := open()
	defer c.Close()
	_, err := c.PlanChange(context.Background(), &pb.PlanChangeRequest{
		Change: &pb.Change{Kind: &pb.Change_Set{Set: &pb.Assignments{Assignments: []string{"rollout.timeout=soon"}}}},
	})
	for _, detail := range status.Convert(err).Details() {
		if bad, ok := detail.(*errdetails.BadRequest); ok {
			for _, violation := range bad.GetFieldViolations() {
				fmt.Println(status.Code(err), violation.GetField())
			}
		}
	}
}
