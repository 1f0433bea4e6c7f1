package config

import (
	"regexp"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

var (
	flagPattern = regexp.MustCompile(`(?s)^--?([A-Za-z][\w.-]{0,99})(=.*)?$`)
	secondFlag  = regexp.MustCompile(`\s--[A-Za-z]`)
)

// respellFlags writes -flag and --a_flag as --flag and --a-flag. Kubernetes takes them for the
// same flag, so the renderer and the rules must too.
func respellFlags(args []string) {
	for i, arg := range args {
		if m := flagPattern.FindStringSubmatch(strings.TrimSpace(arg)); m != nil {
			args[i] = "--" + strings.ReplaceAll(m[1], "_", "-") + m[2]
		}
	}
}

// checkFlags quotes the names of flags but never their values.
func (r *report) checkFlags(list string, args []string, owned ownership) {
	for i, arg := range args {
		path := document.Item(list, i)
		m := flagPattern.FindStringSubmatch(arg)
		switch {
		case m == nil && strings.HasPrefix(arg, "-"):
			r.errorf(path, `is not a flag; write --flag=value, with "=" and no space`)
		case m == nil:
			r.errorf(path, "is not a flag; write --flag=value as one item, and inside [ ] quote a value that has commas")
		case secondFlag.MatchString(arg) || strings.ContainsAny(arg, "\r\n"):
			r.errorf(path, "holds more than one flag or line; make each flag an item of its own")
		default:
			if fix, taken := owned.find(m[1]); taken {
				r.errorf(path, "--%s belongs to Eyewall; %s", m[1], fix)
			}
		}
	}
}

// refuseOwnedFields reports the fields of an upstream config that Eyewall must set itself.
func (d *decoder) refuseOwnedFields(config string, owned ownership) {
	for _, group := range owned {
		for name := range strings.FieldsSeq(group.names) {
			if path := config + "." + name; d.stated[path] {
				d.errorf(path, "belongs to Eyewall; %s", group.fix)
			}
		}
	}
}
