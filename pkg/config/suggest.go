package config

import (
	"fmt"
	"slices"
	"strings"
)

// Words and choices can both be the user's, so the work of comparing them is bounded.
const (
	maxWord       = 64
	maxCandidates = 200
)

var fold = strings.NewReplacer("_", "", "-", "", " ", "", "\u00a0", "")

// closest returns the candidate that word is most likely a misspelling of, or "".
func closest(word string, candidates []string) string {
	if len(word) > maxWord {
		return ""
	}
	word = strings.ToLower(fold.Replace(word))
	best, bestDistance := "", min(3, len(word)/3)+1
	for _, candidate := range candidates[:min(len(candidates), maxCandidates)] {
		folded := strings.ToLower(fold.Replace(candidate[:min(len(candidate), 2*maxWord)]))
		if len(folded) > maxWord {
			continue
		}
		distance := editDistance(word, folded)
		// A part of a name counts too. Whoever writes "version" does not mean apiVersion.
		if len(word) > 3 && candidate != "apiVersion" && (strings.HasSuffix(folded, word) || strings.HasPrefix(folded, word)) {
			distance = min(distance, min(3, len(word)/3))
		}
		if distance < bestDistance {
			best, bestDistance = candidate, distance
		}
	}
	return best
}

// editDistance counts insertions, deletions, replacements and swaps of neighbours. b has at most maxWord bytes.
func editDistance(a, b string) int {
	var rows [3][maxWord + 1]int
	before, previous, row := rows[0][:len(b)+1], rows[1][:len(b)+1], rows[2][:len(b)+1]
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		before, previous, row = previous, row, before
		row[0] = i
		for j := 1; j <= len(b); j++ {
			replace := previous[j-1]
			if a[i-1] != b[j-1] {
				replace++
			}
			row[j] = min(replace, previous[j]+1, row[j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], before[j-2]+1)
			}
		}
	}
	return row[len(b)]
}

// suggest returns the fix for a word that is not among the choices.
func suggest(word string, choices []string) string {
	if likely := closest(word, choices); likely != "" {
		return fmt.Sprintf("did you mean %q?", likely)
	}
	if len(choices) > 24 || slices.ContainsFunc(choices, func(choice string) bool { return len(choice) > maxWord }) {
		return "check its spelling and indentation"
	}
	return "use one of " + strings.Join(choices, ", ")
}
