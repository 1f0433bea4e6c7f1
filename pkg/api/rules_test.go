package api

import (
	"fmt"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// Methods returns every RPC of every service of the API, by its name on the wire.
func Methods() map[string]protoreflect.MethodDescriptor {
	methods := map[string]protoreflect.MethodDescriptor{}
	protoregistry.GlobalFiles.RangeFilesByPackage("eyewall.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			for j := range service.Methods().Len() {
				method := service.Methods().Get(j)
				methods[fmt.Sprintf("/%s/%s", service.FullName(), method.Name())] = method
			}
		}
		return true
	})
	return methods
}

func TestEveryRPCHasARoleRule(t *testing.T) {
	methods, table := Methods(), rules()
	for method := range methods {
		if len(table[method].roles) == 0 {
			t.Errorf("%s has no rule", method)
		}
	}
	for method := range table {
		if _, err := methodNamed(method); err != nil {
			t.Errorf("the rule of %s has no RPC", method)
		}
	}
}
