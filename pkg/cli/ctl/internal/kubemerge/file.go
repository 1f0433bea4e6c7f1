package kubemerge

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"

	"go.yaml.in/yaml/v3"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/internal/userfile"
)

// section is one of a kubeconfig's lists, and the field that holds the body of each entry.
type section struct{ list, body string }

var clusters, users, contexts = section{"clusters", "cluster"}, section{"users", "user"}, section{"contexts", "context"}

// file is one kubeconfig. config is what was read, and document what will be written.
type file struct {
	path     string
	config   clientcmdv1.Config
	document *yaml.Node
	// preamble is the text of a file that had only comments.
	preamble               []byte
	exists, isJSON, edited bool
}

// read takes a missing file for an empty one.
func read(path string) (*file, error) {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	f := &file{path: path, exists: err == nil, isJSON: json.Valid(data)}
	if err := f.parse(data); err != nil {
		return nil, fmt.Errorf("nothing was changed, since %s %w; mend it, or name another file with $KUBECONFIG", path, err)
	}
	return f, nil
}

var lineOfError = regexp.MustCompile(`line \d+`)

// damaged repeats only the line of a parser's error, which may quote a secret.
func damaged(err error) error {
	if line := lineOfError.FindString(err.Error()); line != "" {
		return errors.New("is damaged near " + line)
	}
	return errors.New("is damaged, or is no kubeconfig")
}

func (f *file) parse(data []byte) error {
	f.document = &yaml.Node{}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	if err := decoder.Decode(f.document); errors.Is(err, io.EOF) {
		if f.preamble = bytes.TrimSpace(data); len(f.preamble) > 0 {
			f.preamble = append(f.preamble, '\n')
		}
	} else if err != nil {
		return damaged(err)
	}
	for {
		var more any
		if err := decoder.Decode(&more); errors.Is(err, io.EOF) {
			break
		} else if err != nil || more != nil {
			return errors.New("has more than one document, and kubectl reads only the first")
		}
	}
	// This finds a key that is there twice, as in two files that were joined.
	var plain any
	if err := f.document.Decode(&plain); err != nil {
		return damaged(err)
	}
	if plain == nil {
		return yaml.Unmarshal([]byte("apiVersion: v1\nkind: Config\n"), f.document)
	}
	if err := kubeyaml.Unmarshal(data, &f.config); err != nil {
		return damaged(err)
	}
	if !slices.Contains([]string{"", "Config"}, f.config.Kind) || !slices.Contains([]string{"", "v1"}, f.config.APIVersion) {
		return errors.New("is no kubeconfig")
	}
	for _, s := range []section{clusters, users, contexts} {
		names := f.names(s)
		if len(slices.Compact(slices.Sorted(slices.Values(names)))) < len(names) {
			return fmt.Errorf("has two %s of one name", s.list)
		}
	}
	// An edit must not reach another entry through an anchor, so they are spelled out, as kubectl would.
	if hasAlias(f.document) {
		spelled, err := yaml.Marshal(plain)
		if err != nil {
			return damaged(err)
		}
		*f.document = yaml.Node{}
		return yaml.Unmarshal(spelled, f.document)
	}
	return nil
}

func hasAlias(node *yaml.Node) bool {
	return node.Kind == yaml.AliasNode || node.Tag == "!!merge" || slices.ContainsFunc(node.Content, hasAlias)
}

func (f *file) names(s section) (names []string) {
	switch s {
	case clusters:
		for _, entry := range f.config.Clusters {
			names = append(names, entry.Name)
		}
	case users:
		for _, entry := range f.config.AuthInfos {
			names = append(names, entry.Name)
		}
	case contexts:
		for _, entry := range f.config.Contexts {
			names = append(names, entry.Name)
		}
	}
	return names
}

func (f *file) index(s section, name string) int { return slices.Index(f.names(s), name) }

// authorities returns the CAs of one of the file's clusters, if they can be read.
func (f *file) authorities(cluster clientcmdv1.Cluster) []byte {
	path := cluster.CertificateAuthority
	if path == "" {
		return cluster.CertificateAuthorityData
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(f.path), path)
	}
	data, _ := os.ReadFile(path)
	return data
}

// put adds an entry, or sets the fields of body in the one that is there, and drops those of its others that do not stay.
func (f *file) put(s section, name string, body any, stays func(field string) bool) error {
	var fresh yaml.Node
	text, err := kubeyaml.Marshal(body)
	if err == nil {
		err = yaml.Unmarshal(text, &fresh)
	}
	if err != nil {
		return err
	}
	list, i := child(f.document.Content[0], s.list, yaml.SequenceNode), f.index(s, name)
	// The decoder of config takes "Clusters" for "clusters", and kubectl does not.
	if len(list.Content) != len(f.names(s)) {
		return fmt.Errorf("nothing was changed, since %s has a misspelled %q", f.path, s.list)
	}
	if i < 0 {
		i, list.Content, list.Style = len(list.Content), append(list.Content, &yaml.Node{Kind: yaml.MappingNode}), 0
		child(list.Content[i], "name", yaml.ScalarNode).SetString(name)
	}
	fields := child(list.Content[i], s.body, yaml.MappingNode)
	for j := len(fields.Content) - 2; j >= 0; j -= 2 {
		if !stays(fields.Content[j].Value) {
			fields.Content = slices.Delete(fields.Content, j, j+2)
		}
	}
	for pair := range slices.Chunk(fresh.Content[0].Content, 2) {
		value := child(fields, pair[0].Value, pair[1].Kind)
		value.Tag, value.Style, value.Value, value.Content = pair[1].Tag, pair[1].Style, pair[1].Value, pair[1].Content
	}
	f.edited = true
	return nil
}

func (f *file) setCurrent(name string) {
	value := child(f.document.Content[0], "current-context", yaml.ScalarNode)
	value.SetString(name)
	value.Style, f.edited = 0, true
}

// child returns the value of a key. It makes an empty one of that kind in place of none, or of a null.
func child(mapping *yaml.Node, key string, kind yaml.Kind) *yaml.Node {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if value := pair[1]; pair[0].Value == key {
			if value.Kind != kind {
				*value = yaml.Node{Kind: kind, HeadComment: value.HeadComment, LineComment: value.LineComment, FootComment: value.FootComment}
			}
			return value
		}
	}
	value := &yaml.Node{Kind: kind}
	mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, value)
	return value
}

func (f *file) write() error {
	if !f.edited {
		return nil
	}
	data, err := f.encode()
	// Better no change than a file that kubectl cannot read.
	if err != nil || (&file{}).parse(data) != nil {
		return fmt.Errorf("%s is laid out in a way that ctl cannot add to; `kubectl config view --raw` prints it plainly", f.path)
	}
	if old, _ := os.ReadFile(f.path); bytes.Equal(old, data) {
		return nil
	}
	if err := userfile.Write(f.path, data); err != nil {
		return fmt.Errorf("write the kubeconfig: %w", err)
	}
	return nil
}

func (f *file) encode() ([]byte, error) {
	text := bytes.NewBuffer(slices.Clone(f.preamble))
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := errors.Join(encoder.Encode(f.document), encoder.Close()); err != nil || !f.isJSON {
		return text.Bytes(), err
	}
	compact, err := kubeyaml.YAMLToJSON(text.Bytes())
	if err != nil {
		return nil, err
	}
	var indented bytes.Buffer
	err = json.Indent(&indented, append(compact, '\n'), "", "  ")
	return indented.Bytes(), err
}

// readByOthers is false on Windows, where a mode says nothing of that.
func (f *file) readByOthers() bool {
	info, err := os.Stat(f.path)
	return err == nil && info.Mode().Perm()&0o044 != 0 && runtime.GOOS != "windows"
}
