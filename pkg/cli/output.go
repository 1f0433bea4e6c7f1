package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf16"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/internal/describe"
)

// Format is the value of -o.
type Format string

// The formats.
const (
	TableFormat Format = "table"
	JSONFormat  Format = "json"
	YAMLFormat  Format = "yaml"
)

// AddTo gives a command and those beneath it the flag -o.
func (f *Format) AddTo(cmd *cobra.Command) {
	*f = TableFormat
	cmd.PersistentFlags().VarP(f, "output", "o", "output format: table, json or yaml")
}

func (f *Format) String() string { return string(*f) }

// Type names the flag's value in help.
func (*Format) Type() string { return "format" }

// Set parses the flag.
func (f *Format) Set(value string) error {
	if *f = Format(value); *f != TableFormat && *f != JSONFormat && *f != YAMLFormat {
		return errors.New("use table, json or yaml")
	}
	return nil
}

// Print writes a result: value for programs, or else what table prints for people.
func (f *Format) Print(cmd *cobra.Command, value any, table func(w io.Writer)) error {
	if *f == TableFormat {
		table(cmd.OutOrStdout())
		return nil
	}
	data, err := JSON(value)
	if err == nil && *f == YAMLFormat {
		var converted []byte
		// YAML's encoder leaves some invisible characters as they are. JSON is YAML too, and has them escaped.
		if converted, err = yaml.JSONToYAML(data); !bytes.ContainsFunc(converted, describe.Steers) {
			data = converted
		}
	}
	if err != nil {
		return err
	}
	_, err = cmd.OutOrStdout().Write(data)
	return err
}

// JSON encodes a value, or a message. It escapes all that could steer a terminal, which JSON's own rules do not.
func JSON(value any) ([]byte, error) {
	if m, ok := value.(proto.Message); ok {
		value = message{m}
	}
	var plain, escaped bytes.Buffer
	encoder := json.NewEncoder(&plain)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	for _, r := range plain.String() {
		if !describe.Steers(r) {
			escaped.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		}
	}
	return escaped.Bytes(), err
}

// List makes messages a value that Print writes as an array.
func List[M proto.Message](messages []M) []json.Marshaler {
	list := []json.Marshaler{}
	for _, m := range messages {
		list = append(list, message{m})
	}
	return list
}

// message prints false, zero and empty fields too, so that scripts need not know the defaults.
type message struct{ proto.Message }

func (m message) MarshalJSON() ([]byte, error) {
	return protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(m.Message)
}
