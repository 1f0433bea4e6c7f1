package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
	"github.com/eyewall-k8s/eyewall/pkg/internal/release"
)

// The limits of a cluster file.
const (
	// MaxFileSize leaves room for the largest addons when they are inline, indented and in UTF-16.
	MaxFileSize = 64 << 20
	// MaxAddonSize bounds the manifests of all addons together.
	MaxAddonSize = 16 << 20
	// maxHostFileSize bounds one extra file or static pod, and maxHostFilesSize all of them together.
	// Every change sends them to hosts again.
	maxHostFileSize  = 1 << 20
	maxHostFilesSize = 4 << 20
	maxValues        = 100_000
	// maxExpandedSize bounds what the aliases of all manifests stand for. It is the size of the largest message.
	maxExpandedSize = 64 << 20
)

// Options say where a cluster file comes from and what it will replace.
type Options struct {
	// Filename appears in errors.
	Filename string
	// ReadFile reads what file and files name. If it is nil, those fields are refused. Only LoadFile and LoadText take folders and patterns.
	ReadFile func(name string) ([]byte, error)
	// Generators make the manifests of charts and kustomizations. Without one, its field is refused.
	Generators Generators
	// Live is the config of the running cluster, or nil for a new one.
	Live *Cluster
	// onDisk says that ReadFile reads this machine's files, so that folders can be listed too.
	onDisk bool
	// text is the cluster file, if Filename names no real one.
	text          string
	withoutAddons bool
}

// Load reads a cluster file in YAML or JSON. The error, if any, is an Errors with every mistake.
func Load(data []byte, opts Options) (*Cluster, error) {
	l := newLoader(opts)
	root := l.parse(data)
	if root == nil {
		return nil, l.err()
	}
	return l.load(root)
}

// LoadFile loads the cluster file at path, or stdin if path is "-". The files that it refers to
// are relative to its folder, or for stdin to the working directory. live is nil for a new cluster.
func LoadFile(path string, stdin io.Reader, live *Cluster) (*Cluster, error) {
	return Generators{}.LoadFile(path, stdin, live)
}

// LoadFile is the package's LoadFile, for a file that may have charts and kustomizations.
func (g Generators) LoadFile(path string, stdin io.Reader, live *Cluster) (*Cluster, error) {
	var data []byte
	var err error
	name := path
	switch {
	case path != "-":
		data, err = readBounded(path)
	case stdin == nil:
		name, err = "<stdin>", fs.ErrClosed
	default:
		name = "<stdin>"
		data, err = io.ReadAll(io.LimitReader(stdin, MaxFileSize+1))
	}
	if err != nil {
		return nil, fmt.Errorf("read the cluster file %s: %w", name, withoutPath(err))
	}
	return Load(data, Options{Filename: name, Live: live, Generators: g, onDisk: true, ReadFile: func(ref string) ([]byte, error) {
		return readBounded(beside(name, ref))
	}})
}

// readBounded reads one byte past the limit, which is enough for the loader to refuse the file.
func readBounded(path string) ([]byte, error) {
	f, err := os.Open(filepath.Clean(path))
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(f, MaxFileSize+1))
	return data, errors.Join(err, f.Close())
}

// beside resolves a name that the cluster file refers to.
func beside(clusterFile, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(filepath.Dir(clusterFile), name)
}

// withoutPath strips the operation and the path from a file error, for messages that name the file.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// loader takes one cluster file from nodes to a valid Cluster.
type loader struct {
	*decoder
	opts Options
	// release is what the result is rendered with.
	release *release.Release
	// blocks holds, for each inline manifest that is a literal block, the line above its text.
	blocks map[string]int
	// These count the texts seen so far against their limits.
	hostFileBytes, addonBytes, expandedBytes, deferredErrors int
	// past says that the config was stored before, so that its manifests keep their meaning.
	past bool
}

func newLoader(opts Options) *loader {
	l := &loader{decoder: newDecoder(opts.Filename), opts: opts, blocks: map[string]int{}}
	if opts.Live != nil {
		l.release = opts.Live.Release
	}
	return l
}

// parse returns the file's one document, or nil if there is no point in reading on.
func (l *loader) parse(data []byte) *yaml.Node {
	if len(data) > MaxFileSize {
		l.errorf("", "the file is larger than %d MiB; check that it is the right file", MaxFileSize>>20)
		return nil
	}
	text, problem := document.Text(data)
	if problem != nil {
		l.add(*problem)
		return nil
	}
	docs, problems := document.Parse(text, document.Options{MaxValues: maxValues})
	if what := mistakenFor(text, docs); what != "" {
		l.errorf("", "%s", what)
		return nil
	}
	l.add(problems...)
	if len(docs) == 0 {
		if len(problems) == 0 {
			l.errorf("", "the file is empty; `ctl config init` prints one to start from")
		}
		return nil
	}
	if len(docs) > 1 {
		l.add(document.Problem{Line: docs[1].Line, Column: docs[1].Column,
			Message: `a second document starts here, and a cluster file has one; remove the "---" above, and put Kubernetes objects under addons`})
	}
	// Keys that start with x- hold anchors, as in Compose files.
	root := document.Mapping()
	root.Line, root.Column = docs[0].Line, docs[0].Column
	for key, value := range document.Pairs(docs[0]) {
		if !strings.HasPrefix(key.Value, "x-") {
			root.Content = append(root.Content, key, value)
		}
	}
	return root
}

func (l *loader) load(root *yaml.Node) (*Cluster, error) {
	c := defaults()
	c.Release = l.release
	if l.decode(root, c); l.full() {
		return nil, l.err()
	}
	if l.opts.withoutAddons {
		c.Addons = nil
	}
	respell(c)
	l.deriveDefaults(c)
	l.findBlocks(root)

	l.checkSettings(c)
	l.checkNetwork(c)
	l.checkControlPlane(c)
	l.loadAudit(c)
	l.loadOIDC(c)
	l.loadPodSecurity(c)
	l.checkCoreDNS(c)
	l.loadTunings(c, root)
	l.checkNodes(c)
	l.loadRegistries(c)
	l.loadStaticPods(c)
	l.checkDependencies(c)
	l.loadAddons(c)
	l.checkLive(c)
	if err := l.err(); err != nil {
		return nil, err
	}
	// Errors name items by their index in the file, so lists are put in order only now.
	sortLists(c)
	sortRegistries(c)
	c.fillEmpty()
	return c, nil
}
