package dashboard

import (
	"fmt"
	"html/template"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/cli/ctl/internal/verdict"
	"github.com/eyewall-k8s/eyewall/pkg/internal/describe"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// tone is a colour with a sign of its own. Each is a class in style.css.
type tone string

const (
	good    tone = "good"
	busy    tone = "busy"
	waiting tone = "waiting"
	warning tone = "warning"
	bad     tone = "bad"
	absent  tone = "absent"
	undone  tone = "undone"
	idle    tone = "idle"
	unknown tone = "unknown"
)

// badge is a state, in a tone and a word.
type badge struct {
	Tone tone
	Word string
}

func unknownBadge() badge { return badge{unknown, "Unknown"} }

// now returns a badge that speaks of the present, or else that this is not known.
func (v *visit) now(b badge) badge {
	if !v.live() {
		return unknownBadge()
	}
	return b
}

func verdictOf(s *snapshot) badge {
	if s.link != live {
		return map[link]badge{
			connecting: {unknown, "Connecting"}, reconnecting: {unknown, "Reconnecting"}, noQuorum: {bad, "No quorum"},
			unreachable: {bad, "Unreachable"}, failed: {bad, "Error"},
		}[s.link]
	}
	current := s.overview.GetStatus()
	has := func(state pb.OperationState) bool {
		return slices.ContainsFunc(current.GetOperations(), func(op *pb.Operation) bool { return op.GetState() == state })
	}
	switch health := verdict.Of(current); {
	case health == verdict.Ready:
		return badge{good, "Ready"}
	case health == verdict.Problems:
		return badge{warning, "Serving, with problems"}
	case health == verdict.NoAPI:
		return badge{bad, "Kubernetes does not answer"}
	case health == verdict.NotReady:
		return badge{warning, "Converged, not ready"}
	case has(pb.OperationState_OPERATION_STATE_REVERTING):
		return badge{undone, "Reverting"}
	case has(pb.OperationState_OPERATION_STATE_RUNNING):
		return badge{busy, "Changing"}
	}
	return badge{warning, "Not converged"}
}

// alarm is the banner of a page that is not live.
type alarm struct {
	Title, Cause string
	// Heard is when the cluster was last heard from, if ever.
	Heard *timestamppb.Timestamp
}

func (v *visit) alarm() *alarm {
	title := map[link]string{
		reconnecting: "The stream from the cluster is lost", noQuorum: "The cluster has no quorum",
		unreachable: "No controller answers", failed: "The cluster cannot be read",
	}[v.snapshot.link]
	if title == "" {
		return nil
	}
	a := &alarm{Title: title, Cause: sentence(v.snapshot.cause)}
	if !v.snapshot.heard.IsZero() {
		a.Heard = timestamppb.New(v.snapshot.heard)
	}
	return a
}

func nodeBadge(state string) badge {
	return badge{map[string]tone{
		verdict.AllWell: good, verdict.Applying: busy, verdict.NodeNotReady: waiting, verdict.Degraded: warning,
		verdict.Unhealthy: bad, verdict.Absent: absent,
	}[state], capital(strings.ReplaceAll(state, "-", " "))}
}

func operationBadge(state pb.OperationState) badge {
	t, known := map[pb.OperationState]tone{
		pb.OperationState_OPERATION_STATE_QUEUED: idle, pb.OperationState_OPERATION_STATE_RUNNING: busy,
		pb.OperationState_OPERATION_STATE_REVERTING: undone, pb.OperationState_OPERATION_STATE_PAUSED: warning,
		pb.OperationState_OPERATION_STATE_SUCCEEDED: good, pb.OperationState_OPERATION_STATE_REVERTED: undone,
		pb.OperationState_OPERATION_STATE_FAILED: bad, pb.OperationState_OPERATION_STATE_CANCELLED: absent,
		pb.OperationState_OPERATION_STATE_WAITING: waiting,
	}[state]
	if !known {
		return unknownBadge()
	}
	return badge{t, capital(describe.Word(state))}
}

func ended(state pb.OperationState) bool {
	return slices.Contains([]pb.OperationState{
		pb.OperationState_OPERATION_STATE_SUCCEEDED, pb.OperationState_OPERATION_STATE_REVERTED,
		pb.OperationState_OPERATION_STATE_FAILED, pb.OperationState_OPERATION_STATE_CANCELLED,
	}, state)
}

func capital(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + text[size:]
}

// sentence makes one of an error's words.
func sentence(text string) string {
	if first, _, _ := strings.Cut(text, " "); !strings.ContainsAny(first, "-/.:") && first != "etcd" && first != "nodelet" {
		text = capital(text)
	}
	return strings.TrimSuffix(text, ".") + "."
}

// span is a piece of a message. Code is what stood between backticks.
type span struct {
	Text string
	Code bool
}

func spans(text string) (all []span) {
	pieces := strings.Split(text, "`")
	if len(pieces)%2 == 0 {
		return []span{{Text: text}}
	}
	for i, piece := range pieces {
		all = append(all, span{piece, i%2 == 1})
	}
	return all
}

var shellWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// command returns a line for a POSIX shell that reaches the page's cluster.
func (v *visit) command(words ...string) string {
	line := "ctl"
	for _, word := range slices.Concat(words, v.cluster.Flags) {
		if !shellWord.MatchString(word) {
			word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		line += " " + word
	}
	return line
}

func pathSegment(name string) string { return url.PathEscape(name) }

func count[N int | uint32 | uint64](n N, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return humanize.Comma(int64(n)) + " " + thing
}

// relative words a time by its distance from now.
func relative(t time.Time) string {
	text := humanize.Time(t)
	if rest, ahead := strings.CutSuffix(text, " from now"); ahead {
		return "in " + rest
	} else if text == "now" {
		return "just now"
	}
	return text
}

func templateFuncs() template.FuncMap {
	return template.FuncMap{
		"bytes": humanize.IBytes, "capital": capital, "spans": spans, "base": path.Base, "segment": pathSegment, "join": strings.Join,
		"word": describe.Word, "outcome": operationBadge, "cut": describe.Cut, "sentence": sentence,
		"comma":    func(n uint32) string { return humanize.Comma(int64(n)) },
		"relative": func(t *timestamppb.Timestamp) string { return relative(t.AsTime()) },
		"exact":    func(t *timestamppb.Timestamp) string { return t.AsTime().Format(time.RFC3339) },
		"local":    func(t *timestamppb.Timestamp) string { return t.AsTime().Local().Format("2006-01-02 15:04:05") },
		"lasted": func(op *pb.Operation) string {
			end := time.Now()
			if op.GetEndTime() != nil {
				end = op.GetEndTime().AsTime()
			}
			return fmt.Sprint(max(0, end.Sub(op.GetCreateTime().AsTime())).Round(time.Second))
		},
	}
}
