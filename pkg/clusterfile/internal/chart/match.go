package chart

import (
	"math/big"
	"slices"
)

// match gives calls, by index, the past calls whose results they inherit. None is inherited twice.
func match(calls, past []call) map[int]call {
	type pair struct {
		heir, old int
		score     *big.Int
	}
	var pairs []pair
	now, was := tellingWords(calls, past), tellingWords(past, calls)
	for i, c := range now {
		if len(c.Places) > 0 && !slices.ContainsFunc(c.Places, func(p place) bool { return !p.trigger }) {
			continue
		}
		for j, old := range was {
			if score := likeness(c, old); score.Sign() > 0 {
				pairs = append(pairs, pair{i, j, score})
			}
		}
	}
	// Equals pair off in their order.
	slices.SortStableFunc(pairs, func(a, b pair) int { return b.score.Cmp(a.score) })
	heirs, taken := map[int]call{}, map[int]bool{}
	for _, p := range pairs {
		if _, has := heirs[p.heir]; !has && !taken[p.old] {
			heirs[p.heir], taken[p.old] = past[p.old], true
		}
	}
	return heirs
}

// tellingWords returns calls with only the words that can tell their places apart. One that the others' same field lacks is what
// changed in a config file, such as a host's name. One that names another generated value says only what order the settings are in.
func tellingWords(calls, others []call) []call {
	known, labels := map[[3]string]bool{}, map[[3]string]bool{}
	for i, c := range slices.Concat(others, calls) {
		for _, p := range c.Places {
			for distance, w := range p.After {
				key := [3]string{p.Object, p.Field, w}
				known[key], labels[key] = known[key] || i < len(others), labels[key] || distance == 0
			}
		}
	}
	calls = slices.Clone(calls)
	for i := range calls {
		calls[i].Places = slices.Clone(calls[i].Places)
		for j, p := range calls[i].Places {
			calls[i].Places[j].After = slices.DeleteFunc(slices.Clone(p.After), func(w string) bool {
				key := [3]string{p.Object, p.Field, w}
				return !known[key] || labels[key] && w != p.After[0]
			})
		}
	}
	return calls
}

// likeness is 0 for calls that have nothing to do with each other. A word that they share outweighs all
// those that are farther from the value, so a setting's name decides first, and then its section's.
func likeness(a, b call) *big.Int {
	score := new(big.Int)
	if a.Function != b.Function {
		return score
	}
	add := func(distance int) {
		score.Add(score, new(big.Int).Lsh(big.NewInt(1), uint(2*max(0, contextWords-distance))))
	}
	// Such a value reaches the objects only through another call, as a CA does that signs a certificate.
	if len(a.Places) == 0 && len(b.Places) == 0 {
		add(-1)
	}
	for _, p := range a.Places {
		for _, q := range b.Places {
			if p.Object != q.Object || p.Field != q.Field {
				continue
			}
			add(-1)
			for i, w := range p.After {
				if j := slices.Index(q.After, w); j >= 0 {
					add(max(i, j))
				}
			}
		}
	}
	if score.Sign() > 0 && a.Arguments == b.Arguments {
		add(-1)
	}
	return score
}
