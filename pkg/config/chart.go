package config

import (
	"bytes"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

// Chart is a Helm chart and its values. None of it is stored.
type Chart struct {
	// Repository is an http, https or oci URL.
	Repository string `json:"repository,omitempty"`
	Name       string `json:"name,omitempty"`
	Version    string `json:"version,omitempty"`
	// Path is a chart's folder or archive, in place of the three above.
	Path string `json:"path,omitempty"`
	// Values are laid over ValuesFiles, and each of those over the one before it.
	Values      json.RawMessage `json:"values,omitempty"`
	ValuesFiles []string        `json:"valuesFiles,omitempty"`
	// APIVersions are those that the cluster serves although neither Kubernetes nor an addon defines them.
	APIVersions []string `json:"apiVersions,omitempty"`
	SkipCRDs    bool     `json:"skipCRDs,omitempty"`

	// The rest say how to reach Repository, as Helm's flags of the same names do.
	Username        string `json:"username,omitempty"`
	Password        string `json:"password,omitempty"`
	PasswordFile    string `json:"passwordFile,omitempty"`
	PassCredentials bool   `json:"passCredentials,omitempty"`
	CAFile          string `json:"caFile,omitempty"`
	CertFile        string `json:"certFile,omitempty"`
	KeyFile         string `json:"keyFile,omitempty"`
	PlainHTTP       bool   `json:"plainHTTP,omitempty"`

	// sources is nil until the loader has tried the chart, and empty if that failed.
	sources []source `json:"-"`
}

// RenderedChart is what is kept of a chart beside its objects.
type RenderedChart struct {
	// Chart and Version are as Chart.yaml has them.
	Chart   string `json:"chart,omitempty"`
	Version string `json:"version,omitempty"`
	// Revision is 1 at the install, and rises with each change to the objects.
	Revision uint32 `json:"revision"`
	// Generated holds what the chart made up, such as passwords, in a form that only ctl reads. It is a secret.
	Generated string `json:"generated,omitempty"`
}

// maxReleaseName is Helm's, which charts count on when they make names from it.
const maxReleaseName = 53

var exactVersion = regexp.MustCompile(`^v?\d+(\.\d+){0,2}([-+][0-9A-Za-z.+-]+)?$`)

// chartSource renders the addon's chart, and sets its Rendered.
func (l *loader) chartSource(_ string, c *Cluster, a *Addon) []source {
	if a.Chart.sources == nil {
		l.renderCharts(c)
	}
	return a.Chart.sources
}

// renderCharts renders every chart of the file.
func (l *loader) renderCharts(c *Cluster) {
	in := ChartInput{KubernetesVersion: c.KubernetesVersion, Addons: slices.Clone(c.Addons), Storable: storable}
	if l.opts.Live != nil {
		in.Live = l.opts.Live.Addons
	}
	for i := range c.Addons {
		a, path := &c.Addons[i], document.Item("addons", i)
		if a.Chart != nil {
			a.Chart.sources = []source{}
			in.Addons[i].Chart = l.checkChart(path, a)
		} else if a.Manifest == "" {
			// Its mistakes are reported when its own turn comes.
			in.Addons[i].Manifest = joinManifests(newLoader(l.opts).addonSources(path, c, new(*a)))
		}
	}
	// A chart would be fetched in vain, and might fail only for what is wrong elsewhere.
	if len(l.errs) > 0 || l.opts.Generators.Charts == nil {
		return
	}
	failures := l.opts.Generators.Charts(in)
	for i, result := range in.Addons {
		path := document.Item("addons", i) + ".chart"
		if err := failures[i]; err != nil {
			l.errorf(path, "%v", err)
		} else if result.Chart != nil {
			c.Addons[i].Rendered = result.Rendered
			c.Addons[i].Chart.sources = []source{{text: result.Manifest, path: path}}
		}
	}
}

// checkChart returns the chart as ChartInput has it.
func (l *loader) checkChart(item string, a *Addon) *Chart {
	chart, path := *a.Chart, item+".chart"
	if l.opts.Generators.Charts == nil {
		l.errorf(path, "only ctl renders charts; put the chart in a file for `ctl apply -f`, "+
			"or give the output of `ctl config validate -f FILE -o yaml`, which has its objects inline")
		return nil
	}
	for key, given := range map[string]bool{
		"manifest": a.Manifest != "", "files": len(a.Files) > 0, "kustomize": a.Kustomize != "", "rendered": a.Rendered != nil,
	} {
		if given {
			l.errorf(item+"."+key, "cannot be combined with chart; keep one")
		}
	}
	if len(a.Name) > maxReleaseName {
		l.errorf(item+".name", "is too long for the name of a chart's release; use at most %d characters", maxReleaseName)
	}
	if len(chart.Values) > 0 && !bytes.HasPrefix(chart.Values, []byte("{")) {
		l.errorf(path+".values", `must be a mapping; write "key: value" lines beneath it, and name files in valuesFiles`)
	}
	if l.checkOneSource(path, "repository", "path", chart.Repository != "", chart.Path != "") {
		if chart.Path == "" {
			l.checkChartRepository(path, &chart)
			l.loadChartLogin(path, &chart)
		}
		for _, key := range []string{
			"name", "version", "username", "password", "passwordFile", "passCredentials", "caFile", "certFile", "keyFile", "plainHTTP",
		} {
			if chart.Path != "" && l.stated[path+"."+key] {
				l.errorf(path+"."+key, "is for a chart in a repository, and this one has a path; remove it")
			}
		}
	}
	names := []*string{&chart.Path, &chart.CAFile, &chart.CertFile, &chart.KeyFile}
	detach(&chart.ValuesFiles)
	for i := range chart.ValuesFiles {
		names = append(names, &chart.ValuesFiles[i])
	}
	for _, name := range names {
		if *name != "" {
			*name = beside(l.file, *name)
		}
	}
	return &chart
}

// checkChartRepository never quotes the URL, which may hold a password.
func (l *loader) checkChartRepository(path string, chart *Chart) {
	u, err := url.Parse(chart.Repository)
	switch {
	case err != nil || u.Host == "" || !slices.Contains([]string{"http", "https", "oci"}, u.Scheme):
		l.errorf(path+".repository", "is not a repository's URL; write one such as https://charts.example.com or oci://example.com/charts")
	case u.User != nil:
		l.errorf(path+".repository", "has a login in it; give that as username and passwordFile")
	case u.Scheme == "oci" && strings.ContainsAny(u.Path, ":@"):
		l.errorf(path+".repository", "has a tag or a digest; leave that out, and give version")
	case u.Scheme != "oci" && chart.PlainHTTP:
		l.errorf(path+".plainHTTP", "is only for oci://; remove it, and begin the repository with http://")
	case chart.Name == "" && (u.Scheme != "oci" || strings.Trim(u.Path, "/") == ""):
		l.errorf(path+".name", "is required; write the chart's name in the repository")
	case strings.ContainsAny(chart.Name, "/:@ ") || len(chart.Name) > validation.DNS1123SubdomainMaxLength:
		l.errorf(path+".name", "is not a chart's name; write the name alone, with no repository or version")
	}
	if !exactVersion.MatchString(chart.Version) {
		l.errorf(path+".version", "must be one exact version, so that the file always means the same; write one such as 4.12.0")
	}
}

func (l *loader) loadChartLogin(path string, chart *Chart) {
	login := Registry{Username: chart.Username, Password: chart.Password, PasswordFile: chart.PasswordFile}
	l.loadRegistryLogin(path, &login)
	chart.Password, chart.PasswordFile = login.Password, ""
	if (chart.CertFile == "") != (chart.KeyFile == "") {
		l.errorf(path, "has only one of certFile and keyFile; give both")
	}
}

func (a *Addon) detachChart() {
	if a.Rendered != nil {
		a.Rendered = new(*a.Rendered)
	}
	if a.Chart != nil {
		a.Chart = new(*a.Chart)
		detach(&a.Chart.Values)
		detach(&a.Chart.ValuesFiles)
		detach(&a.Chart.APIVersions)
	}
}
