package tfvars

import (
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

// A source is known by its folders alone, so forks and local copies count. No message quotes one, since it may hold a token.
var (
	platformSource  = regexp.MustCompile(`(?:^|/)(aws|azure|bare-metal|digital-ocean|google-cloud)/[\w-]+/kubernetes(/workers?)?/?(?:$|\?)`)
	bootstrapSource = regexp.MustCompile(`terraform-render-boot(?:strap|kube)`)
	releaseRef      = regexp.MustCompile(`[?&]ref=(?:refs/tags/)?(v1\.\d{1,3}\.\d{1,3})(?:$|[&+-])`)
)

// A module is one use of a module of Typhoon's.
type module struct {
	*arguments
	// label is the block's name. It is empty for a variables file.
	label    string
	platform platform
	// release is Typhoon's, which is also the version of Kubernetes. It is empty if the source does not say.
	release string
	// worker is set for a module that adds workers to a cluster, and refers lists the modules whose outputs it uses.
	worker bool
	refers []string
}

// read returns the importer for the cluster that the files describe, or nil after an error.
func (r *report) read(files []File, label string) *importer {
	s := &scope{locals: map[string]hclsyntax.Expression{}, defaults: map[string]hclsyntax.Expression{}, values: document.Mapping()}
	var modules []module
	whole := r.arguments("")
	for _, file := range files {
		a := r.arguments(file.Name)
		values, blocks := a.parse(file.Data)
		if len(files) == 1 {
			whole = a
			if values != nil && len(values.Content) == 0 {
				a.errorf(0, "", "the file is empty, or holds only comments; give the .tf file with the cluster's module")
			} else if values != nil && label == "" {
				a.values = values
				return newImporter(fromVariables(a))
			}
		}
		for name, value := range document.Pairs(values) {
			document.Put(s.values, name.Value, value)
		}
		for _, block := range blocks {
			s.define(block)
			if m, ok := r.fromBlock(file.Name, block, s); ok {
				modules = append(modules, m)
			}
		}
	}
	if len(r.errs) > 0 {
		return nil
	}
	return whole.choose(modules, label)
}

func newImporter(cluster module) *importer {
	return &importer{module: cluster, out: document.Mapping(), origins: map[string]config.Error{}}
}

func (s *scope) define(block *hclsyntax.Block) {
	for name, attr := range block.Body.Attributes {
		switch {
		case block.Type == "locals":
			s.locals[name] = attr.Expr
		case block.Type == "variable" && name == "default" && len(block.Labels) == 1:
			s.defaults[block.Labels[0]] = attr.Expr
		}
	}
}

// fromBlock reports false for a block that is not a module of Typhoon's.
func (r *report) fromBlock(filename string, block *hclsyntax.Block, s *scope) (module, bool) {
	if block.Type != "module" || len(block.Labels) != 1 {
		return module{}, false
	}
	m := module{arguments: r.arguments(filename), label: document.Child("", block.Labels[0])}
	m.scope, m.pending = s, map[string]hclsyntax.Expression{}
	for _, attr := range inOrder(block.Body.Attributes) {
		m.values.Content = append(m.values.Content, document.String(attr.Name), unknown(""))
		m.pending[attr.Name] = attr.Expr
		for _, path := range attr.Expr.Variables() {
			if len(path) > 1 && path.RootName() == "module" {
				if step, ok := path[1].(hcl.TraverseAttr); ok {
					m.refers = append(m.refers, document.Child("", step.Name))
				}
			}
		}
	}
	// These are Terraform's own.
	for _, name := range []string{"version", "providers", "depends_on"} {
		m.used[name] = true
	}
	return m, m.readSource()
}

// fromVariables tells a platform's variables from the bootstrap module's by the names that only one of them has.
func fromVariables(a *arguments) module {
	m := module{arguments: a}
	switch {
	case m.readSource(), a.has("api_servers"):
	case a.has("k8s_domain_name"):
		m.platform = bareMetal
	case a.has("dns_zone_name"):
		m.platform = googleCloud
	case a.has("dns_zone"):
		m.platform = otherCloud
	}
	return m
}

func (m *module) readSource() bool {
	n := m.get("source")
	if n == nil || !isText(n) {
		return false
	}
	folders := platformSource.FindStringSubmatch(n.Value)
	if m.used["source"] = folders != nil || bootstrapSource.MatchString(n.Value); folders != nil {
		m.platform, m.worker = platform(folders[1]), folders[2] != ""
		if ref := releaseRef.FindStringSubmatch(n.Value); ref != nil {
			m.release = ref[1]
		}
	}
	return m.used["source"]
}

// choose picks one cluster, and the worker modules that belong to it.
func (a *arguments) choose(modules []module, label string) *importer {
	var labels []string
	var im *importer
	for _, m := range modules {
		if m.worker {
			continue
		}
		if slices.Contains(labels, m.label) {
			m.errorf(m.origin("source").Line, "module."+m.label, "is defined twice; give each file once, and only those of one folder")
			return nil
		}
		if labels = append(labels, m.label); label == "" || m.label == strings.TrimPrefix(label, "module.") {
			im = newImporter(m)
		}
	}
	switch {
	case len(modules) == 0:
		a.errorf(0, "", "no module block has Typhoon as its source; give the .tf file with one like .../typhoon//aws/flatcar-linux/kubernetes")
	case len(labels) == 0:
		a.errorf(0, "", "there are only modules of workers; also give the .tf file with their cluster's module")
	case im == nil:
		a.errorf(0, "--module", "names none of the clusters; pass one of %s", strings.Join(labels, ", "))
	case label == "" && len(labels) > 1:
		a.errorf(0, "--module", "is required, because there are %d clusters; pass one of %s", len(labels), strings.Join(labels, ", "))
	default:
		im.takeWorkers(modules, labels)
		return im
	}
	return nil
}

func (im *importer) takeWorkers(modules []module, clusters []string) {
	for _, m := range modules {
		switch {
		case !m.worker:
		case slices.Contains(m.refers, im.label), len(clusters) == 1 && len(m.refers) == 0:
			m.prefix = "module." + m.label + "."
			im.workers = append(im.workers, m)
		case !slices.ContainsFunc(m.refers, func(label string) bool { return slices.Contains(clusters, label) }):
			im.notef("module.%s: is left out, because it uses no output of module.%s; add its pool to nodePools if it belongs", m.label, im.label)
		}
	}
}
