package userdata

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"io"
	"strings"
	"sync"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	"github.com/eyewall-k8s/eyewall/pkg/secrets"
)

const (
	plainCluster = "name: prod\nkubernetesVersion: v1.37.2\n"
	someSHA256   = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
	unitPath     = "/etc/systemd/system/" + setupUnit
)

var (
	formats = []Format{CloudInit, Ignition}
	someSet = sync.OnceValue(func() *secrets.Set { return testca.Must(secrets.New(nil, time.Now())) })
)

func founder(format Format) Options {
	o := Options{
		Format: format, Role: Controller, Cluster: testca.Must(config.Load([]byte(plainCluster), config.Options{})),
		Secrets: someSet().Secrets, Servers: []string{"192.0.2.12:7443"}, Package: Download{"https://files.example/eyewall", someSHA256},
	}
	if format == Ignition {
		o.CNIPlugins = Download{"https://files.example/cni", someSHA256}
	}
	return o
}

func joiner(format Format, role Role) Options {
	o := founder(format)
	if o.Role, o.Secrets, o.Token = role, nil, &someSet().WorkerToken; role == Controller {
		o.Token = &someSet().ControllerToken
	}
	return o
}

// effect is what user data does to a host: the content of each path, and the script. A file that is fetched holds its URL.
type effect struct {
	files   map[string]string
	private map[string]bool
	script  string
}

func read(format Format, data []byte) effect {
	e := effect{files: map[string]string{}, private: map[string]bool{}}
	if format == CloudInit {
		var c cloudConfig
		testca.Must(0, yaml.Unmarshal(data, &c))
		for _, f := range c.WriteFiles {
			e.files[f.Path], e.private[f.Path] = decode(f.Content, f.Encoding != "", f.Encoding == "gz+b64"), f.Permissions == "0600"
		}
		e.script = strings.Join(c.Runcmd, "\n")
		return e
	}
	var c ignitionConfig
	testca.Must(0, json.Unmarshal(data, &c))
	for _, f := range c.Storage.Files {
		content, inline := strings.CutPrefix(f.Contents.Source, "data:;base64,")
		e.files[f.Path], e.private[f.Path] = decode(content, inline, f.Contents.Compression == "gzip"), f.Mode == 0o600
	}
	e.addUnits(c.Systemd.Units)
	return e
}

func (e effect) addUnits(units []ignitionUnit) {
	for _, u := range units {
		path := "/etc/systemd/system/" + u.Name
		if e.files[path] = u.Contents; u.Mask {
			e.files[path] = "masked"
		}
		if u.Enabled {
			e.files["/etc/systemd/system/multi-user.target.wants/"+u.Name] = "enabled"
		}
		for _, d := range u.Dropins {
			e.files[path+".d/"+d.Name] = d.Contents
		}
	}
}

func decode(content string, encoded, compressed bool) string {
	data := []byte(content)
	if encoded {
		data = testca.Must(base64.StdEncoding.DecodeString(content))
	}
	if compressed {
		data = testca.Must(io.ReadAll(testca.Must(gzip.NewReader(bytes.NewReader(data)))))
	}
	return string(data)
}

func effectOf(o Options) effect { return read(o.Format, testca.Must(Make(o))) }
