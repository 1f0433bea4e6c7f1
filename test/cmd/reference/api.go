package main

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

const apiPackage = "eyewall.v1"

// services are those that operators call.
var services = []protoreflect.FullName{apiPackage + ".ClusterService", apiPackage + ".WatchService", apiPackage + ".SurveyService"}

// apiWriter documents services, and each type in the order in which it is first mentioned.
type apiWriter struct {
	strings.Builder
	queue []protoreflect.Descriptor
	seen  map[protoreflect.FullName]bool
}

func apiPage(image []byte) (string, error) {
	set := &descriptorpb.FileDescriptorSet{}
	if err := proto.Unmarshal(image, set); err != nil {
		return "", err
	}
	files, err := protodesc.NewFiles(set)
	if err != nil {
		return "", err
	}
	w := &apiWriter{seen: map[protoreflect.FullName]bool{}}
	w.WriteString("# The API\n")
	for _, name := range services {
		found, err := files.FindDescriptorByName(name)
		if err != nil {
			return "", err
		}
		w.writeService(found.(protoreflect.ServiceDescriptor))
	}
	for i := 0; i < len(w.queue); i++ {
		w.writeType(w.queue[i])
	}
	return w.String(), nil
}

func (w *apiWriter) writeService(service protoreflect.ServiceDescriptor) {
	fmt.Fprintf(w, "\n## %s\n\n%s\n\n| Method | Request | Response | Does |\n|---|---|---|---|\n", service.FullName(), comment(service))
	for i := range service.Methods().Len() {
		method, stream := service.Methods().Get(i), ""
		if method.IsStreamingServer() {
			stream = "stream of "
		}
		fmt.Fprintf(w, "| `%s` | %s | %s%s | %s |\n", method.Name(), w.link(method.Input()), stream, w.link(method.Output()), comment(method))
	}
}

func comment(d protoreflect.Descriptor) string {
	return strings.ReplaceAll(strings.Join(strings.Fields(d.ParentFile().SourceLocations().ByDescriptor(d).LeadingComments), " "), "|", `\|`)
}

func (w *apiWriter) link(d protoreflect.Descriptor) string {
	if d.ParentFile().Package() != apiPackage {
		return string(d.Name())
	}
	if !w.seen[d.FullName()] {
		w.seen[d.FullName()], w.queue = true, append(w.queue, d)
	}
	return fmt.Sprintf("[%s](#%s)", d.Name(), strings.ToLower(string(d.Name())))
}

func (w *apiWriter) writeType(d protoreflect.Descriptor) {
	fmt.Fprintf(w, "\n## %s\n\n", d.Name())
	if text := comment(d); text != "" {
		fmt.Fprintf(w, "%s\n\n", text)
	}
	if enum, ok := d.(protoreflect.EnumDescriptor); ok {
		w.WriteString("| Value | Meaning |\n|---|---|\n")
		for i := range enum.Values().Len() {
			fmt.Fprintf(w, "| `%s` | %s |\n", enum.Values().Get(i).Name(), comment(enum.Values().Get(i)))
		}
		return
	}
	fields := d.(protoreflect.MessageDescriptor).Fields()
	if fields.Len() == 0 {
		w.WriteString("It has no fields.\n")
		return
	}
	w.WriteString("| Field | Type | Meaning |\n|---|---|---|\n")
	for i := range fields.Len() {
		field := fields.Get(i)
		meaning := comment(field)
		if oneof := field.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
			meaning = strings.Join(strings.Fields(fmt.Sprintf("One of `%s`. %s %s", oneof.Name(), comment(oneof), meaning)), " ")
		}
		fmt.Fprintf(w, "| `%s` | %s | %s |\n", field.Name(), w.typeOf(field), meaning)
	}
}

func (w *apiWriter) typeOf(field protoreflect.FieldDescriptor) string {
	name := field.Kind().String()
	switch {
	case field.IsMap():
		return "map of " + w.typeOf(field.MapKey()) + " to " + w.typeOf(field.MapValue())
	case field.Message() != nil:
		name = w.link(field.Message())
	case field.Enum() != nil:
		name = w.link(field.Enum())
	}
	if field.IsList() {
		return "list of " + name
	}
	return name
}
