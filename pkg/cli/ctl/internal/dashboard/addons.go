package dashboard

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/eyewall-k8s/eyewall/pkg/internal/describe"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

type addonCard struct {
	Name, Origin string
	Badge        badge
	// Faults are its objects that fail or are not ready, the likeliest cause first.
	Faults, Fights []string
	Repairs        []*pb.Repair
}

func addonsPage(v *visit) (any, error) {
	if v.status() == nil {
		return nil, errNotLive
	}
	overview := v.snapshot.overview
	components := slices.Clone(v.status().GetComponents())
	reports := map[string]*pb.AddonStatus{}
	for _, report := range overview.GetAddons() {
		reports[report.GetName()] = report
		// Eyewall's own objects have no toggle, and an addon that is being removed has none any more.
		if !slices.ContainsFunc(components, func(c *pb.Component) bool { return c.GetName() == report.GetName() }) {
			components = append(components, &pb.Component{Name: report.GetName(), State: describe.AddonState(report)})
		}
	}
	var cards []addonCard
	for i, c := range components {
		card := addonCard{Name: c.GetName(), Origin: "Built in", Badge: v.now(addonBadge(c.GetState()))}
		if c.GetAddon() {
			card.Origin = "From the cluster file"
		} else if i >= len(v.status().GetComponents()) {
			card.Origin = "Kept by Eyewall"
		}
		if report := reports[c.GetName()]; report != nil {
			card.Faults, card.Fights = faultsOf(report), report.GetFights()
		} else {
			card.Faults = []string{c.GetMessage()}
		}
		card.Faults = slices.DeleteFunc(card.Faults, func(fault string) bool { return fault == "" })
		for _, repair := range overview.GetAddonRepairs() {
			if repair.GetAddon() == c.GetName() {
				card.Repairs = append(card.Repairs, repair)
			}
		}
		cards = append(cards, card)
	}
	// What needs a look comes first, and what is switched off last.
	rank := func(c addonCard) int {
		return slices.Index([]tone{bad, warning, busy, good, idle, absent}, c.Badge.Tone)
	}
	slices.SortStableFunc(cards, func(a, b addonCard) int { return rank(a) - rank(b) })
	return cards, nil
}

var counted = regexp.MustCompile(`(?s)^(.*) \(and (\d+) more\)$`)

// faultsOf moves the message's count of further faults to the end of those that are listed.
func faultsOf(report *pb.AddonStatus) []string {
	faults := append([]string{report.GetMessage()}, report.GetMoreFaults()...)
	if match := counted.FindStringSubmatch(report.GetMessage()); match != nil {
		more, _ := strconv.Atoi(match[2])
		if faults[0], more = match[1], more-len(report.GetMoreFaults()); more > 0 {
			faults = append(faults, fmt.Sprintf("and %d more", more))
		}
	}
	return faults
}

func addonBadge(state string) badge {
	b, known := map[string]badge{
		"available": {good, "Available"}, "applied": {warning, "Applied, not available"}, "pending": {busy, "Pending"},
		"failed": {bad, "Failed"}, "disabled": {absent, "Disabled"}, "kept": {absent, "Disabled, objects kept"},
	}[state]
	if !known {
		// The applier says nothing of it: it has no objects, or Kubernetes does not answer.
		return badge{idle, capital(state)}
	}
	return b
}
