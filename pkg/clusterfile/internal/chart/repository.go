package chart

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	"helm.sh/helm/v4/pkg/helmpath"
	"sigs.k8s.io/yaml"
)

const (
	// maxDownload is several times the largest public index.
	maxDownload  = 256 << 20
	maxRedirects = 10
)

// index is what is needed of a repository's index.yaml. Helm's package for it would bring Helm's plugins and their runtime.
type index struct {
	Entries map[string][]indexEntry `yaml:"entries"`
}

type indexEntry struct {
	Version string   `yaml:"version"`
	URLs    []string `yaml:"urls"`
}

// overHelms fills in what a lacks from the entry that `helm repo add` made for the same URL.
func (a access) overHelms() (access, error) {
	name := cmp.Or(os.Getenv("HELM_REPOSITORY_CONFIG"), helmpath.ConfigPath("repositories.yaml"))
	data, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return a, nil
	} else if err != nil {
		return a, fmt.Errorf("cannot read Helm's repositories: %w", err)
	}
	var file struct {
		Repositories []access `json:"repositories"`
	}
	if err := yaml.Unmarshal(data, &file); err != nil {
		return a, fmt.Errorf("%s is not a list of Helm's repositories%s; correct it or remove it", name, lineOf(err))
	}
	i := slices.IndexFunc(file.Repositories, func(known access) bool { return strings.TrimRight(known.URL, "/") == a.URL })
	if i < 0 {
		return a, nil
	}
	known := file.Repositories[i]
	if a.Username == "" {
		a.Username, a.Password, a.PassCredentials = known.Username, known.Password, a.PassCredentials || known.PassCredentials
	}
	if a.CAFile == "" {
		a.CAFile, a.Insecure = known.CAFile, known.Insecure
	}
	if a.CertFile == "" {
		a.CertFile, a.KeyFile = known.CertFile, known.KeyFile
	}
	return a, nil
}

func (f *fetcher) download(ctx context.Context, a access, name, version string) ([]byte, error) {
	home, err := url.Parse(a.URL)
	if err != nil {
		return nil, withoutURL(err)
	}
	address := home.JoinPath("index.yaml")
	if f.indexes[a.URL] == nil {
		data, err := a.get(ctx, home, address)
		if err != nil {
			return nil, err
		}
		parsed := &index{}
		if err := yamlv3.Unmarshal(data, parsed); err != nil || parsed.Entries == nil {
			return nil, fmt.Errorf("%s is not the index of a Helm repository; give the URL that `helm repo add` takes", public(address))
		}
		f.indexes[a.URL] = parsed
	}
	entry, err := f.indexes[a.URL].find(name, version)
	if err != nil {
		return nil, fmt.Errorf("%s %w", public(home), err)
	}
	archive, err := address.Parse(entry.URLs[0])
	if err != nil {
		return nil, fmt.Errorf("%s gives no valid URL for %s %s; tell its owner", public(address), name, version)
	}
	if archive.Scheme == "oci" {
		if archive.Host != home.Host && !a.PassCredentials {
			a.Username, a.Password = "", ""
		}
		if !strings.ContainsAny(archive.Path, ":@") {
			archive.Path += ":" + entry.Version
		}
		return pull(ctx, a, public(archive), false)
	}
	if archive.Host == home.Host && archive.RawQuery == "" {
		archive.RawQuery = home.RawQuery
	}
	return a.get(ctx, home, archive)
}

func (x *index) find(name, version string) (indexEntry, error) {
	entries := x.Entries[name]
	if len(entries) == 0 {
		return indexEntry{}, fmt.Errorf("has no chart %s; check its name", name)
	}
	var some []string
	for _, entry := range entries {
		if strings.TrimPrefix(entry.Version, "v") == strings.TrimPrefix(version, "v") && len(entry.URLs) > 0 {
			return entry, nil
		}
		some = append(some, entry.Version)
	}
	return indexEntry{}, fmt.Errorf("has no version %s of %s; give one that it has, such as %.200s", version, name,
		strings.Join(some[:min(len(some), 5)], ", "))
}

// get sends the login only to the repository's own scheme, host and port, unless it may be passed on.
func (a access) get(ctx context.Context, home, address *url.URL) ([]byte, error) {
	client, err := a.client(ctx)
	if err != nil {
		return nil, err
	}
	defer client.CloseIdleConnections()
	authorize := func(request *http.Request) {
		request.Header.Del("Authorization")
		if a.Username != "" && (a.PassCredentials || request.URL.Scheme == home.Scheme && request.URL.Host == home.Host) {
			request.SetBasicAuth(a.Username, a.Password)
		}
	}
	client.CheckRedirect = func(request *http.Request, via []*http.Request) error {
		if authorize(request); len(via) >= maxRedirects {
			return errors.New("it redirects without end")
		}
		return nil
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, fmt.Errorf("cannot fetch %s: %w", public(address), withoutURL(err))
	}
	authorize(request)
	response, err := client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("cannot fetch %s: %w; %s", public(address), withoutURL(err), fixFor(err, "try again"))
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("cannot fetch %s: %s; %s", public(address), response.Status, a.fixOf(response))
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, maxDownload+1))
	if err != nil {
		return nil, fmt.Errorf("cannot fetch %s: %w; try again", public(address), err)
	}
	if len(data) > maxDownload {
		return nil, fmt.Errorf("%s is larger than %d MiB; check the repository's URL", public(address), maxDownload>>20)
	}
	return data, nil
}

func (a access) fixOf(response *http.Response) string {
	switch {
	case response.StatusCode != http.StatusUnauthorized && response.StatusCode != http.StatusForbidden:
		return "check the repository's URL"
	case a.Username == "":
		return "give username and passwordFile, or run `helm repo add` with a login"
	case response.Request.Header.Get("Authorization") == "":
		return "to send the repository's login to " + response.Request.URL.Host + " as well, add passCredentials: true"
	}
	return "check the username and the password"
}

// public leaves out a URL's login and query.
func public(u *url.URL) string {
	return u.Scheme + "://" + u.Host + "/" + strings.TrimPrefix(u.Path, "/")
}
