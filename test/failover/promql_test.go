package failover

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// This file reads just enough PromQL to find a query's metrics and labels, since Prometheus' own parser is a large dependency.
// It does not judge syntax.

const (
	promString = `"(?:[^"\\]|\\.)*"`
	promBraces = `\{(?:` + promString + `|[^"}])*\}`
	promName   = `[a-zA-Z_:][\w:]*`
)

var (
	promSample = regexp.MustCompile(`(?m)^(` + promName + `)(` + promBraces + `)? `)
	promPair   = regexp.MustCompile(`(\w+)\s*(=~|!~|!=|=)\s*(` + promString + `)`)
	promToken  = regexp.MustCompile(strings.Join([]string{
		`(?:by|without|on|ignoring|group_left|group_right)\s*\((?P<grouping>[^)]*)\)`,
		`(?P<name>` + promName + `)\s*(?:(?P<call>\()|(?P<braces>` + promBraces + `))?`,
		// A string outside braces may name a label, as in label_replace, and braces alone name no metric.
		`(?P<unknown>["'{])`,
		// Ranges, numbers, durations and Grafana's variables name nothing.
		`\[[^\]]*\]|[\d$][\w.]*`,
	}, "|"))
	// promKeywords are the words that may stand without a bracket after them.
	promKeywords = strings.Fields("and or unless bool offset group_left group_right sum min max avg count group quantile topk bottomk")
)

type promMatcher struct{ label, operator, value string }

type promSelector struct {
	metric   string
	matchers []promMatcher
}

type promQuery struct {
	owner, expr string
	// shown are the labels that a legend, a column or an annotation takes from the result.
	shown []string
}

// promSamples holds, for each metric that has a sample, the labels of all its samples.
type promSamples map[string][]promMatcher

func samplesOf(exposition string) promSamples {
	// Prometheus adds this one.
	served := promSamples{"up": nil}
	for _, m := range promSample.FindAllStringSubmatch(exposition, -1) {
		served[m[1]] = append(served[m[1]], promMatchers(m[2])...)
	}
	return served
}

func promMatchers(braces string) []promMatcher {
	var matchers []promMatcher
	for _, m := range promPair.FindAllStringSubmatch(braces, -1) {
		matchers = append(matchers, promMatcher{m[1], m[2], m[3][1 : len(m[3])-1]})
	}
	return matchers
}

// parsePromQL returns an expression's selectors, and the labels that it groups or joins by.
func parsePromQL(expr string) (selectors []promSelector, grouping []string, err error) {
	for _, m := range promToken.FindAllStringSubmatch(expr, -1) {
		part := func(name string) string { return m[promToken.SubexpIndex(name)] }
		if part("unknown") != "" || strings.Trim(promPair.ReplaceAllString(part("braces"), ""), "{}, ") != "" {
			return nil, nil, fmt.Errorf("cannot check %s; teach parsePromQL what it means", expr)
		}
		grouping = append(grouping, strings.Fields(strings.ReplaceAll(part("grouping"), ",", " "))...)
		if name := part("name"); name != "" && part("call") == "" && !slices.Contains(promKeywords, name) {
			selectors = append(selectors, promSelector{name, promMatchers(part("braces"))})
		}
	}
	if len(selectors) == 0 {
		return nil, nil, fmt.Errorf("%q names no metric", expr)
	}
	return selectors, grouping, nil
}

// check is stricter than Prometheus: a label that is grouped by or shown must be on every metric of the query.
func (q promQuery) check(served promSamples) error {
	selectors, grouping, err := parsePromQL(q.expr)
	faults := []error{err}
	for _, s := range selectors {
		labels, ok := served[s.metric]
		if !ok {
			faults = append(faults, fmt.Errorf("%s is not served", s.metric))
			continue
		}
		used := slices.Clone(s.matchers)
		for _, label := range slices.Concat(grouping, q.shown) {
			used = append(used, promMatcher{label: label})
		}
		for _, m := range used {
			switch {
			case m.label == "job" || m.label == "instance":
				// Prometheus adds these.
			case !slices.ContainsFunc(labels, func(l promMatcher) bool { return l.label == m.label }):
				faults = append(faults, fmt.Errorf("%s has no label %s", s.metric, m.label))
			case m.operator == "=" && !strings.Contains(m.value, "$") && !slices.Contains(labels, m):
				faults = append(faults, fmt.Errorf("%s has no sample with %s=%q", s.metric, m.label, m.value))
			}
		}
	}
	return errors.Join(faults...)
}

func TestAQueryIsHeldToWhatIsServed(t *testing.T) {
	served := samplesOf("# TYPE empty gauge\nplain 1\nsize{member=\"c1\",path=\"a} b\"} 2\n")
	for _, row := range []struct{ expr, shown, fault string }{
		{`max by (member) (rate(size{job=~"$job", path="a} b"}[$__rate_interval] offset 5m)) > bool 1e3`, "member", ""},
		{`topk(5, plain and on (job, instance) up{job=~"${job}"}) - time()`, "instance", ""},
		{`size / process_typo`, "", "process_typo is not served"},
		{`online`, "", "online is not served"},
		{`empty`, "", "empty is not served"},
		{`size{peer!="c1"}`, "", "size has no label peer"},
		{`size{member="c2"}`, "", `size has no sample with member="c2"`},
		{`sum(size) by (instance, peer)`, "", "size has no label peer"},
		{`size * on(member) plain`, "", "plain has no label member"},
		{`plain`, "member", "plain has no label member"},
		{`{__name__="size"}`, "", "cannot check"},
		{`size{peer='c1'}`, "", "cannot check"},
		{`label_replace(size, "a", "$1", "peer", "(.*)")`, "", "cannot check"},
		{``, "", "names no metric"},
	} {
		err := promQuery{expr: row.expr, shown: strings.Fields(row.shown)}.check(served)
		if (err == nil) != (row.fault == "") || !strings.Contains(fmt.Sprint(err), row.fault) {
			t.Errorf("%s: got %v, want %q", row.expr, err, row.fault)
		}
	}
}
