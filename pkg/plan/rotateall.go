package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/internal/keys"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// namedWorkers is how many of the newest workers a plan names.
const namedWorkers = 5

func stepOptions(all *storage.RotateAll, key string) RotationOptions {
	return RotationOptions{Overlap: keys.Named(key).OverlapIn(all), Force: all.GetChoices().GetForce(), Urgent: all.GetChoices().GetUrgent()}
}

// BeginStep returns the command that begins one rotation of an operation that replaces every key. A routine one joins a rotation that
// is under way.
func BeginStep(s state.State, resolver *desired.Resolver, op *storage.Operation, index int, now time.Time) (*storage.Command, error) {
	all := op.GetRotateAll()
	key, begin := all.GetSteps()[index].GetKey(), &storage.StepRotateAll_Begin{Index: uint32(index)}
	command := &storage.Command{Action: &storage.Command_StepRotateAll{StepRotateAll: &storage.StepRotateAll{
		Id: op.GetId(), Step: &storage.StepRotateAll_Begin_{Begin: begin},
	}}}
	if s.Rotating(key) != nil && len(all.GetCompromised()) == 0 {
		return command, nil
	}
	rotation, err := Rotate(s, resolver, key, stepOptions(all, key), now)
	if err != nil {
		return nil, err
	}
	if begin.Start = rotation.Command.GetStartOperation(); begin.GetStart() == nil {
		return nil, fmt.Errorf("an earlier rotation of %s has not ended", keys.Named(key).Title)
	}
	command.Audit = fmt.Sprintf("begin to %s, for operation %d", rotation.Plan.GetSummary(), op.GetId())
	return command, nil
}

// RotateAll describes an operation that replaces every key, as it would begin in s.
func RotateAll(s state.State, resolver *desired.Resolver, op *storage.Operation, now time.Time) (*pb.RotationPlan, error) {
	all := op.GetRotateAll()
	leaked := len(all.GetCompromised()) > 0
	p := &pb.RotationPlan{Cluster: s.GetClusterName(), Summary: op.GetSummary(), Disruptive: true}
	for i, step := range all.GetSteps() {
		key, phase := keys.Named(step.GetKey()), &pb.RotationPhase{Name: op.GetPhases()[i].GetName()}
		rotation, err := Rotate(s, resolver, key.Name, stepOptions(all, key.Name), now)
		if err != nil {
			return nil, err
		}
		if id := rotation.Plan.GetUnderWay(); id != 0 && leaked {
			phase.Name += fmt.Sprintf(", once operation %d, whose new key has leaked too, has been hurried to its end", id)
		} else if id != 0 {
			phase.Name += fmt.Sprintf(", as operation %d is doing", id)
		}
		for _, its := range rotation.Plan.GetPhases() {
			phase.ControllerRestarts = appendNew(phase.GetControllerRestarts(), its.GetControllerRestarts()...)
			phase.WorkerRestarts = appendNew(phase.GetWorkerRestarts(), its.GetWorkerRestarts()...)
		}
		p.Phases = append(p.Phases, phase)
		lines := rotation.Plan.GetConsequences()
		switch {
		case leaked && key.PinnedByJoinTokens:
			// Leak says what becomes of credentials and join tokens.
			continue
		case key.Material == keys.Token:
			// The rest is about join tokens, which end with Eyewall's CA.
			lines = lines[:1]
		}
		for _, line := range lines {
			if line != outage && line != forceConsequence(key) {
				line = key.Title + ": " + line
			}
			p.Consequences = appendNew(p.GetConsequences(), strings.Replace(line, " (--keep-old delays that)", keepOldHint[leaked], 1))
		}
	}
	if all.GetChoices().GetForce() {
		p.Consequences = appendNew(p.GetConsequences(), forceConsequence(keys.Named(state.EyewallCA)))
	}
	return p, nil
}

// keepOldHint is by whether the keys have leaked, when the flag is refused.
var keepOldHint = map[bool]string{false: " (--keep-old delays that)"}

func appendNew(list []string, items ...string) []string {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// ResumeAll describes what a repeated command does to the operation that is replacing every key.
func ResumeAll(s state.State, op *storage.Operation, choices *storage.RotateAll_Choices) *pb.RotationPlan {
	p := &pb.RotationPlan{Cluster: s.GetClusterName(), Summary: op.GetSummary(), UnderWay: op.GetId()}
	if keepOld := choices.GetKeepOld(); keepOld != nil {
		p.Consequences = append(p.Consequences,
			fmt.Sprintf("whatever rests on an old authority stops working %s after its overlap began", config.Duration(keepOld.AsDuration())))
	}
	if overlap := choices.GetOverlap(); overlap != nil {
		p.Consequences = append(p.Consequences,
			fmt.Sprintf("the old service-account key's tokens stop working %s after its overlap began", config.Duration(overlap.AsDuration())))
	}
	if choices.GetUrgent() && !op.GetRotateAll().GetChoices().GetUrgent() {
		p.Consequences = append(p.Consequences, unpublished)
	}
	if choices.GetForce() {
		p.Consequences = append(p.Consequences, forceConsequence(keys.Named(state.KubernetesCA)),
			"until the old eyewall CA has gone, "+forceConsequence(keys.Named(state.EyewallCA)))
	}
	// A thief with an admin's credentials may have been first, and so be the one whose copy was spared.
	if p.Disruptive = len(p.GetConsequences()) > 0; len(op.GetRotateAll().GetCompromised()) > 0 {
		p.Consequences = append(p.Consequences, fmt.Sprintf("it spared the credentials with which %s began it, at %s; "+
			"if you do not know of that, run `ctl operation abort %d` and repeat this command",
			op.GetActor(), op.GetCreateTime().AsTime().Format(time.RFC3339), op.GetId()))
	}
	return p
}

// Leak says what the answer to a leak of Eyewall's CA revokes, and what it has to go on trusting. s has the compromised nodes removed.
func Leak(s state.State, live *config.Cluster, holder string, now time.Time) []string {
	lines := []string{fmt.Sprintf("at once, all credentials of ctl stop working but those that run this command, "+
		"and so does every other copy of those; `controlplane-d admin-config` replaces %s", desired.AdminName)}
	others := func(access *storage.Access) bool {
		return access.GetName() != holder && access.GetName() != desired.AdminName
	}
	if names := validCredentials(s, now, others); len(names) > 0 {
		lines = append(lines, "these credentials are revoked, so issue again those that you know: "+strings.Join(names, ", "))
	}
	if state.Durable(s.GetAccess()[holder]) {
		lines = append(lines, "the credentials "+holder+" stop being durable, since their copies have the same durable key")
	}
	if ids := validTokens(s, now, func(*storage.JoinToken) bool { return true }); len(ids) > 0 {
		lines = append(lines, "these join tokens are revoked: "+strings.Join(ids, ", "))
	}
	lines = append(lines, "these controllers stay and get the new keys, so be sure of each: "+strings.Join(Staying(s), ", "))
	if newest := newestWorkers(s); len(newest) > 0 {
		lines = append(lines, "the workers stay, so remove any that is not yours; the last to join were "+strings.Join(newest, ", "))
	}
	if backups := live.Backup; backups.PassphraseFile != "" {
		lines = append(lines, fmt.Sprintf("scheduled backups will hold the new keys, so first replace the passphrase in %s on every controller",
			backups.PassphraseFile))
	} else if backups.Recipients != "" {
		lines = append(lines, "scheduled backups will hold the new keys, so first check backup.recipients")
	}
	return append(lines,
		"Kubernetes and etcd accept each old key until its turn, and would give its holder new credentials; "+
			"keep the thief from ports 6443, 2379, 2380 and 10250 until the end",
		"the config, the objects in Kubernetes and the contents of Secrets stay as they are, with whatever a thief has put there",
		"hosts will not trust a cluster that is restored from an earlier backup, so take a new one afterwards")
}

// Staying names the controllers that are not on their way out, sorted.
func Staying(s state.State) (names []string) {
	for _, node := range s.Controllers() {
		if !state.Leaving(node) {
			names = append(names, node.GetName())
		}
	}
	return slices.Sorted(slices.Values(names))
}

func newestWorkers(s state.State) (described []string) {
	workers := slices.DeleteFunc(slices.Clone(s.SortedNodes()), func(node *storage.Node) bool { return node.GetController() != nil })
	slices.SortStableFunc(workers, func(a, b *storage.Node) int { return b.GetJoinTime().AsTime().Compare(a.GetJoinTime().AsTime()) })
	for _, node := range workers[:min(len(workers), namedWorkers)] {
		described = append(described, fmt.Sprintf("%s (%s)", node.GetName(), node.GetJoinTime().AsTime().Format(time.RFC3339)))
	}
	return described
}
