package dashboard

import (
	"cmp"
	"fmt"
	"html"
	"html/template"
	"maps"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// namedTiles is the most hosts of a pool whose tiles have their names on them, and smallTiles the most before they shrink again.
	namedTiles = 24
	smallTiles = 600
)

// hostMap is hosts as tiles, by pool, with the controls that filter them.
type hostMap struct {
	filter
	Pools  []string
	Legend []legendEntry
	// Total counts the hosts before any filter, Found those after the search and the pool, and Shown those after the state too.
	Total, Found, Shown uint32
	Tiles               template.HTML
}

// filter is in the page's URL.
type filter struct{ Search, Pool, State string }

type legendEntry struct {
	badge
	Value string
	Count uint32
}

type pool struct {
	Name, Count, Size string
	Tiles             template.HTML
}

type tile struct {
	name string
	badge
}

// drawnHosts is a hostMap, and what it was drawn from.
type drawnHosts struct {
	hostMap
	fleet   *fleet
	live    bool
	version string
}

// hostMap draws the nodes that judge accepts. version must change whenever judge would say something else of the same node.
// With thousands of hosts this is most of a page's cost, so it is drawn again only after a change.
func (v *visit) hostMap(version string, legend []badge, judge func(*pb.Node) (badge, bool)) hostMap {
	if last := v.hosts; last.fleet == v.snapshot.fleet && last.live == v.live() && last.version == version {
		return last.hostMap
	}
	m := hostMap{filter: filter{strings.TrimSpace(v.query("q")), v.query("pool"), v.query("state")}}
	matches := searcher(v.snapshot.fleet.sorted, m.Search)
	counts, byPool := map[badge]uint32{}, map[string][]tile{}
	values := map[badge]string{}
	for _, b := range legend {
		values[b] = strings.ReplaceAll(strings.ToLower(b.Word), " ", "-")
	}
	for _, node := range v.snapshot.fleet.sorted {
		state, takesPart := judge(node)
		if !takesPart {
			continue
		}
		m.Total++
		tiles := byPool[node.GetPool()]
		if byPool[node.GetPool()] = tiles; m.Pool != "" && m.Pool != node.GetPool() || !matches(node) {
			continue
		}
		m.Found++
		if state = v.now(state); v.live() {
			if counts[state]++; m.State != "" && m.State != values[state] {
				continue
			}
		}
		m.Shown, byPool[node.GetPool()] = m.Shown+1, append(tiles, tile{node.GetName(), state})
	}
	for _, b := range legend {
		if counts[b] > 0 || m.State == values[b] {
			m.Legend = append(m.Legend, legendEntry{b, values[b], counts[b]})
		}
	}
	// Controllers come first, as in a rollout.
	place := func(name string) string { return map[bool]string{false: name}[name == config.ControllerPool] }
	m.Pools = slices.SortedFunc(maps.Keys(byPool), func(a, b string) int { return cmp.Compare(place(a), place(b)) })
	var pools []pool
	for _, name := range m.Pools {
		if tiles := byPool[name]; len(tiles) > 0 {
			size := tileSize(len(tiles), int(m.Shown))
			pools = append(pools, pool{name, count(len(tiles), "host"), size, drawTiles(tiles, v.path("/nodes/"), size == "named")})
		}
	}
	m.Tiles = v.server.execute("tiles", pools)
	v.hosts = drawnHosts{m, v.snapshot.fleet, v.live(), version}
	return m
}

// drawTiles is the only markup outside the templates, which take many times as long for thousands. Only the first is a stop for Tab.
func drawTiles(tiles []tile, nodesPath string, named bool) template.HTML {
	var out strings.Builder
	stop := ""
	for _, t := range tiles {
		name, word := html.EscapeString(t.name), html.EscapeString(t.Word)
		fmt.Fprintf(&out, `<a id="host-%s" class="%s" href="%s" title="%[1]s: %[4]s"%s>`,
			name, t.Tone, html.EscapeString(nodesPath+pathSegment(t.name)), word, stop)
		if stop = ` tabindex="-1"`; named {
			fmt.Fprintf(&out, "<b>%s</b><span>%s</span>", name, word)
		}
		out.WriteString("</a>")
	}
	return template.HTML(out.String())
}

func tileSize(inPool, inAll int) string {
	switch {
	case inPool <= namedTiles:
		return "named"
	case inAll <= smallTiles:
		return "small"
	}
	return "tiny"
}

// searcher goes by names and addresses. Only if none has the text does it go by messages and versions, which have nearly every letter.
func searcher(nodes []*pb.Node, search string) func(*pb.Node) bool {
	search = strings.ToLower(search)
	has := func(text string) bool { return strings.Contains(strings.ToLower(text), search) }
	named := func(n *pb.Node) bool { return has(n.GetName()) || slices.ContainsFunc(n.GetAddresses(), has) }
	if slices.ContainsFunc(nodes, named) {
		return named
	}
	return func(n *pb.Node) bool { return has(n.GetMessage()) || has(n.GetNodeletVersion()) }
}
