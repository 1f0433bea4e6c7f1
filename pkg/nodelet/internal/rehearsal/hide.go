package rehearsal

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	hidden = "(hidden)"
	// Anything shorter than these is no secret, and would be found in ordinary words.
	shortestValue = 4
	shortestLine  = 8
	// wholeFile is what Kubernetes says before it quotes a file that has no kind or no version.
	wholeFile = "is missing in '"
)

// hider returns a function that takes the values of variables and the lines of files out of a line of a log.
func hider(variables []*runtimeapi.KeyValue, files []*pb.File) func(string) string {
	var secrets []string
	add := func(text string, shortest int) {
		for line := range strings.Lines(text) {
			if line = strings.TrimSpace(line); len(line) >= shortest {
				quoted := strconv.Quote(line)
				secrets = append(secrets, line, quoted[1:len(quoted)-1])
			}
		}
	}
	for _, v := range variables {
		add(string(v.GetValue()), shortestValue)
	}
	for _, file := range files {
		add(string(file.GetContent()), shortestLine)
	}
	// One secret may begin with another.
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, secret := range secrets {
		pairs = append(pairs, secret, hidden)
	}
	replacer := strings.NewReplacer(pairs...)
	return func(line string) string {
		if before, _, quotes := strings.Cut(line, wholeFile); quotes {
			line = before + wholeFile + hidden + "'"
		}
		return replacer.Replace(line)
	}
}
