// Command sdkuser is somebody's automation, built on the SDK of the latest release. With a credentials
// file and an assignment, it makes that change, waits for the cluster, and prints what it holds.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/eyewall-k8s/eyewall/pkg/client"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: sdkuser CREDENTIALS PATH=VALUE")
	}
	ctx, c := context.Background(), must(client.Open(os.Args[1]))
	defer c.Close()

	accepted := must(c.ApplyChange(ctx, &pb.ApplyChangeRequest{
		Change: &pb.Change{Kind: &pb.Change_Set{Set: &pb.Assignments{Assignments: os.Args[2:]}}},
	}))
	ended := must(c.WaitOperation(ctx, accepted.GetOperation().GetId(), func(*pb.Operation) {}))
	fmt.Println("the change ended as", ended.GetState())

	status := must(c.Wait(ctx, client.Goal{Condition: pb.Condition_CONDITION_READY}, func([]*pb.Problem) {}))
	fmt.Println("ready:", status.GetReady())
	for _, node := range must(c.Nodes(ctx)) {
		fmt.Println(node.GetName(), "runs", node.GetNodeletVersion())
	}
	for _, op := range must(c.Operations(ctx)) {
		fmt.Println("operation", op.GetId(), op.GetState())
	}
	for _, revision := range must(c.History(ctx)) {
		fmt.Println("revision", revision.GetNumber(), revision.GetChangedPaths())
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
