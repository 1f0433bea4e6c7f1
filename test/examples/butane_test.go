//go:build lab

package examples

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"sigs.k8s.io/yaml"
)

// No distribution that the tests run on packages Butane, so this translates the part of it that the
// examples use, and refuses the rest. But for the version and a file's contents, Ignition has the same keys.

type config struct {
	Variant  string    `json:"variant,omitempty"`
	Version  string    `json:"version,omitempty"`
	Ignition *ignition `json:"ignition,omitempty"`
	Storage  struct {
		Files []file `json:"files"`
	} `json:"storage"`
	Systemd struct {
		Units []unit `json:"units"`
	} `json:"systemd"`
}

type ignition struct {
	Version string `json:"version"`
}

type file struct {
	Path      string   `json:"path"`
	Mode      *int     `json:"mode,omitempty"`
	Overwrite *bool    `json:"overwrite,omitempty"`
	Contents  contents `json:"contents"`
}

type contents struct {
	Source string `json:"source,omitempty"`
	Inline string `json:"inline,omitempty"`
	Local  string `json:"local,omitempty"`
}

type unit struct {
	Name     string `json:"name"`
	Enabled  *bool  `json:"enabled,omitempty"`
	Mask     *bool  `json:"mask,omitempty"`
	Contents string `json:"contents,omitempty"`
	Dropins  []struct {
		Name     string `json:"name"`
		Contents string `json:"contents"`
	} `json:"dropins,omitempty"`
}

func parse(text string) (c config, err error) {
	if err := yaml.UnmarshalStrict([]byte(text), &c); err != nil {
		return c, err
	}
	// That decoder takes a key in any case, and a number for a text. Butane does not.
	var given, understood any
	again, err := json.Marshal(c)
	if err := errors.Join(err, yaml.Unmarshal([]byte(text), &given), json.Unmarshal(again, &understood)); err != nil {
		return c, err
	}
	if !reflect.DeepEqual(given, understood) || c.Ignition != nil {
		return c, errors.New("a key or a value is outside the subset")
	}
	if c.Variant != "flatcar" || c.Version != "1.0.0" {
		return c, fmt.Errorf("%s %s is not flatcar 1.0.0", c.Variant, c.Version)
	}
	return c, nil
}

// translate returns Ignition's JSON. locals stands for Butane's --files-dir.
func translate(text string, locals map[string]string) ([]byte, error) {
	c, err := parse(text)
	if err != nil {
		return nil, err
	}
	c.Variant, c.Version, c.Ignition = "", "", &ignition{Version: "3.3.0"}
	embed := func(data string) contents {
		return contents{Source: "data:;base64," + base64.StdEncoding.EncodeToString([]byte(data))}
	}
	for i, f := range c.Storage.Files {
		switch local, found := locals[f.Contents.Local]; {
		case f.Contents == contents{Source: f.Contents.Source}:
		case f.Contents == contents{Inline: f.Contents.Inline}:
			c.Storage.Files[i].Contents = embed(f.Contents.Inline)
		case f.Contents == contents{Local: f.Contents.Local} && found:
			c.Storage.Files[i].Contents = embed(local)
		default:
			return nil, fmt.Errorf("%s needs just one of source, inline and a local file that exists", f.Path)
		}
	}
	return json.Marshal(c)
}
