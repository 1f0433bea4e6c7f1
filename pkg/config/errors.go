package config

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

// Error is one mistake. It never quotes a file's content, a flag's value or a variable's value.
type Error struct {
	// File is the cluster file, or the manifest that it refers to.
	File string
	// Line and Column count from 1. They are 0 for a mistake that has no place in a file.
	Line, Column int
	// Field is a path such as nodePools[1].name. It is empty for the file as a whole.
	Field string
	// Message is the problem and its fix.
	Message string
}

// Error returns "file:line: field: problem; fix", without the parts that are unknown.
func (e Error) Error() string {
	place := e.File
	switch {
	case e.Line > 0 && place != "":
		place += ":" + strconv.Itoa(e.Line)
	case e.Line > 0:
		place = "line " + strconv.Itoa(e.Line)
	}
	parts := slices.DeleteFunc([]string{place, e.Field, e.Message}, func(s string) bool { return s == "" })
	return strings.Join(parts, ": ")
}

// Errors is the mistakes of one input, up to a thousand, in the order of files and lines.
type Errors []Error

// maxPrinted keeps the message for a hopeless file readable, and small enough for an RPC status.
const maxPrinted = 100

// maxErrors is where the search for mistakes ends. Each takes far more memory than the text that makes it.
const maxErrors = 1000

// Error returns one mistake a line.
func (e Errors) Error() string {
	var lines []string
	for _, err := range e[:min(len(e), maxPrinted)] {
		lines = append(lines, err.Error())
	}
	if len(e) >= maxErrors {
		lines = append(lines, fmt.Sprintf("and at least %d more", len(e)-maxPrinted))
	} else if len(e) > maxPrinted {
		lines = append(lines, fmt.Sprintf("and %d more", len(e)-maxPrinted))
	}
	return strings.Join(lines, "\n")
}

// sorted orders the mistakes, those of the main file first, and drops repeats.
func (e Errors) sorted(main string) Errors {
	file := func(err Error) string {
		if err.File == main {
			return ""
		}
		return err.File
	}
	slices.SortFunc(e, func(a, b Error) int {
		return cmp.Or(cmp.Compare(file(a), file(b)), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column),
			cmp.Compare(a.Field, b.Field), cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(e)
}

type position struct{ line, column int }

// report collects the mistakes of one file, and knows where each of its fields stands.
type report struct {
	file      string
	positions map[string]position
	// unreadable holds the paths whose value could not be decoded. Rules keep quiet about them,
	// since they would judge a value that the user never wrote.
	unreadable map[string]bool
	errs       Errors
}

func newReport(file string) *report {
	return &report{file: file, positions: map[string]position{}, unreadable: map[string]bool{}}
}

// errorf records a mistake at path, or at the nearest field above it that the file has.
func (r *report) errorf(path, format string, args ...any) {
	if !r.full() && r.readable(path) {
		at := r.position(path)
		r.errs = append(r.errs, Error{r.file, at.line, at.column, path, fmt.Sprintf(format, args...)})
	}
}

// rejectf records that the value at path cannot be used at all.
func (r *report) rejectf(path, format string, args ...any) {
	r.errorf(path, format, args...)
	r.unreadable[path] = true
}

func (r *report) add(problems ...document.Problem) {
	for _, p := range problems[:min(len(problems), maxErrors-len(r.errs))] {
		r.errs = append(r.errs, Error{r.file, p.Line, p.Column, p.Path, p.Message})
	}
}

// full reports whether further mistakes would be dropped.
func (r *report) full() bool { return len(r.errs) >= maxErrors }

func (r *report) readable(path string) bool {
	for ; path != ""; path = parentPath(path) {
		if r.unreadable[path] {
			return false
		}
	}
	return !r.unreadable[""]
}

func (r *report) position(path string) position {
	for ; path != ""; path = parentPath(path) {
		if at, ok := r.positions[path]; ok {
			return at
		}
	}
	return r.positions[""]
}

func (r *report) err() error {
	if len(r.errs) == 0 {
		return nil
	}
	return r.errs.sorted(r.file)
}

func parentPath(path string) string { return path[:max(0, strings.LastIndexAny(path, ".["))] }

// shown quotes a value for a message. A long one is left out: it may be a key pasted in the wrong place.
func shown(value string) string {
	if len(value) > 100 || strings.Contains(value, "\n") {
		return "the value"
	}
	return strconv.Quote(value)
}
