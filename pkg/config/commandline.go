package config

import (
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"
)

// commandLine is a list of extraArgs, read as the programs read it.
type commandLine []string

// all yields each flag's name and value. A flag alone is true.
func (c commandLine) all() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for _, arg := range c {
			name, value, hasValue := strings.Cut(strings.TrimPrefix(arg, "--"), "=")
			if !hasValue {
				value = "true"
			}
			if !yield(name, value) {
				return
			}
		}
	}
}

// value returns the last value of a flag, or "".
func (c commandLine) value(flag string) (last string) {
	for name, value := range c.all() {
		if name == flag {
			last = value
		}
	}
	return last
}

func (c commandLine) has(flag string) bool { return c.value(flag) != "" }

// hasPrefix reports whether any flag's name starts with prefix.
func (c commandLine) hasPrefix(prefix string) bool {
	return slices.ContainsFunc(c, func(arg string) bool { return strings.HasPrefix(arg, "--"+prefix) })
}

// is reports whether a boolean flag is given, with that value.
func (c commandLine) is(flag string, want bool) bool {
	value, err := strconv.ParseBool(c.value(flag))
	return err == nil && value == want
}

// items yields the elements of a flag that takes lists, which add up when it is repeated.
func (c commandLine) items(flag string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for name, value := range c.all() {
			if name != flag {
				continue
			}
			for item := range strings.SplitSeq(value, ",") {
				if item = strings.TrimSpace(item); item != "" && !yield(item) {
					return
				}
			}
		}
	}
}

// lists reports whether a flag's list has one of the wanted items.
func (c commandLine) lists(flag string, wanted ...string) bool {
	for item := range c.items(flag) {
		if slices.Contains(wanted, item) {
			return true
		}
	}
	return false
}

func (c commandLine) number(flag string, otherwise int64) int64 {
	if n, err := strconv.ParseInt(c.value(flag), 10, 64); err == nil {
		return n
	}
	return otherwise
}

func (c commandLine) duration(flag string, otherwise time.Duration) time.Duration {
	if d, err := time.ParseDuration(c.value(flag)); err == nil {
		return d
	}
	return otherwise
}
