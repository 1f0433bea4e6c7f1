package failover

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

func TestTheAlertsAndTheDashboardUseMetricsThatAreServed(t *testing.T) {
	c := newCluster(t)
	queries := slices.Concat(alertQueries(t), dashboardQueries(t))
	h := c.Host(t, "c1")
	h.Init(t, loopback.ClusterFile("")).OK(t)
	h.StartControlPlane(t, "--metrics-address", h.Address+":7480")
	h.StartNodelet(t, "--metrics-address", h.Address+":7481")
	h.StartKubelet(t, bundle.Etcd)
	c.Converge(t, 1)
	check(t, os.Remove(h.Path(bundle.KubeletConfig)))
	wanted := []string{
		"eyewall_raft_leader 1", "eyewall_node_streams 1", "eyewall_nodelet_connected 1", `eyewall_drift_repairs_total{where="host"} 1`,
	}
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	loopback.Eventually(t, "every metric is served", func() error {
		var all strings.Builder
		for _, port := range []string{":7480", ":7481"} {
			response, err := client.Get("http://" + h.Address + port + "/metrics")
			if err != nil {
				return err
			}
			_, _ = io.Copy(&all, response.Body)
			response.Body.Close()
		}
		var faults []error
		for _, line := range wanted {
			if !strings.Contains(all.String(), "\n"+line) {
				faults = append(faults, fmt.Errorf("%q is missing", line))
			}
		}
		served := samplesOf(all.String())
		for _, q := range queries {
			if err := q.check(served); err != nil {
				faults = append(faults, fmt.Errorf("%s: %w", q.owner, err))
			}
		}
		return errors.Join(faults...)
	})
}

// A panel that forgets the variable would show other clusters' figures as this one's.
func TestEveryPanelKeepsToTheChosenJobs(t *testing.T) {
	for _, q := range dashboardQueries(t) {
		selectors, _, err := parsePromQL(q.expr)
		check(t, err)
		for _, s := range selectors {
			if q.owner != "variable job" && !slices.Contains(s.matchers, promMatcher{"job", "=~", "$job"}) {
				t.Errorf(`%s: %s lacks job=~"$job"`, q.owner, s.metric)
			}
		}
	}
}

func alertQueries(t *testing.T) []promQuery {
	t.Helper()
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert, Expr string
				Annotations map[string]string
			}
		}
	}
	check(t, yaml.Unmarshal([]byte(expect.File(t, filepath.Join(checkout(t), "deploy/prometheus/alerts.yaml"))), &file))
	var queries []promQuery
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			queries = append(queries, promQuery{"alert " + rule.Alert, rule.Expr, captures(`\$labels\.(\w+)`, fmt.Sprint(rule.Annotations))})
		}
	}
	if len(queries) == 0 {
		t.Fatal("found no alert")
	}
	return queries
}

// grafanaPanel is also a dashboard or a collapsed row, which hold more panels.
type grafanaPanel struct {
	Title           string
	Panels          []grafanaPanel
	Targets         []struct{ Expr, LegendFormat string }
	Transformations []struct {
		Options struct{ RenameByName map[string]string }
	}
}

func dashboardQueries(t *testing.T) []promQuery {
	t.Helper()
	text := expect.File(t, filepath.Join(checkout(t), "deploy/grafana/eyewall.json"))
	var dashboard struct {
		grafanaPanel
		Templating struct {
			List []struct {
				Name, Type string
				// Grafana's editor saves an object that holds the string.
				Query any
			}
		}
	}
	check(t, json.Unmarshal([]byte(text), &dashboard))
	queries := dashboard.queries()
	if all := strings.Count(text, `"expr":`); all == 0 || len(queries) != all {
		t.Fatalf("found %d of the dashboard's %d queries in its panels", len(queries), all)
	}
	labelValues := regexp.MustCompile(`label_values\((.+),\s*(\w+)\)`)
	for _, v := range dashboard.Templating.List {
		if v.Type != "query" {
			continue
		}
		m := labelValues.FindStringSubmatch(fmt.Sprint(v.Query))
		if m == nil {
			t.Fatalf("variable %s: cannot check %v; use label_values(METRIC, LABEL)", v.Name, v.Query)
		}
		queries = append(queries, promQuery{"variable " + v.Name, m[1], m[2:]})
	}
	return queries
}

func (p grafanaPanel) queries() []promQuery {
	var columns []string
	for _, transformation := range p.Transformations {
		for name := range transformation.Options.RenameByName {
			if name != "Value" {
				columns = append(columns, name)
			}
		}
	}
	var queries []promQuery
	for _, target := range p.Targets {
		shown := append(captures(`\{\{\s*(\w+)\s*\}\}`, target.LegendFormat), columns...)
		queries = append(queries, promQuery{fmt.Sprintf("panel %q", p.Title), target.Expr, shown})
	}
	for _, inner := range p.Panels {
		queries = append(queries, inner.queries()...)
	}
	return queries
}

func captures(pattern, text string) []string {
	var found []string
	for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, m[1])
	}
	return found
}
