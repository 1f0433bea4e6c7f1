package api

import (
	"fmt"
	"strings"

	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// maxRequestFields is twice the most assignments that a change may have. No other request comes near it.
const maxRequestFields = 200_000

// boundedCodec counts a large request's fields before it is decoded, when an empty item of two bytes becomes one of sixteen.
type boundedCodec struct{ encoding.CodecV2 }

func newBoundedCodec() boundedCodec { return boundedCodec{encoding.GetCodecV2(protocodec.Name)} }

// Unmarshal implements encoding.CodecV2.
func (c boundedCodec) Unmarshal(data mem.BufferSlice, into any) error {
	message, ok := into.(proto.Message)
	if !ok || data.Len() <= 2*maxRequestFields || !strings.HasSuffix(string(proto.MessageName(message)), "Request") {
		return c.CodecV2.Unmarshal(data, into)
	}
	wire, left := data.Materialize(), maxRequestFields
	if countFields(wire, message.ProtoReflect().Descriptor(), &left); left < 0 {
		return fmt.Errorf("the request has more than %d fields; send less at a time", maxRequestFields)
	}
	return proto.Unmarshal(wire, message)
}

// countFields takes the fields of a message, and of those within it, from left. Decoding reports what is malformed.
func countFields(wire []byte, message protoreflect.MessageDescriptor, left *int) {
	for len(wire) > 0 && *left >= 0 {
		number, kind, size := protowire.ConsumeField(wire)
		if size < 0 {
			return
		}
		*left--
		if field := message.Fields().ByNumber(number); field != nil && field.Message() != nil && kind == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(wire)
			inner, _ := protowire.ConsumeBytes(wire[tag:])
			countFields(inner, field.Message(), left)
		}
		wire = wire[size:]
	}
}
