// Package contexts keeps a user's credentials for many clusters, by name. Each context is an ordinary credentials file,
// so what is written to one cannot harm another.
package contexts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/internal/userfile"
)

const extension = ".yaml"

// validName has no capitals, since some file systems take two names that differ only in case for one.
var validName = regexp.MustCompile(`^[a-z0-9][a-z0-9._@-]{0,62}$`)

// ErrCurrentRemoved says that the user chose a context, and that it is gone. Nothing else may stand in for it.
var ErrCurrentRemoved = errors.New("the current context was removed")

// Store is the folder that holds the contexts and the name of the current one.
type Store string

// OfUser returns ~/.config/eyewall.
func OfUser() (Store, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("contexts are kept in the home folder, and %w", err)
	}
	return Store(filepath.Join(home, ".config", "eyewall")), nil
}

func (s Store) folder() string      { return filepath.Join(string(s), "contexts") }
func (s Store) currentFile() string { return filepath.Join(string(s), "current-context") }

// Path returns where a context is or would be. Its error never repeats the name, which may be a secret in the wrong place.
func (s Store) Path(name string) (string, error) {
	if !validName.MatchString(name) || !filepath.IsLocal(name) {
		return "", errors.New("a context's name is no path: it has 1 to 63 lower-case letters, digits and . _ - @, " +
			"and begins with a letter or a digit")
	}
	return filepath.Join(s.folder(), name+extension), nil
}

// File returns the credentials file of a context. If there is none, the error wraps fs.ErrNotExist.
func (s Store) File(name string) (string, error) {
	path, err := s.Path(name)
	if err != nil {
		return "", err
	}
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		others, _ := s.Names()
		return "", &missingError{name, others}
	} else if err != nil {
		return "", err
	}
	return path, nil
}

type missingError struct {
	name   string
	others []string
}

func (e *missingError) Unwrap() error { return fs.ErrNotExist }

func (e *missingError) Error() string {
	fix := fmt.Sprintf("add it with `ctl context add %s FILE`", e.name)
	if len(e.others) > 0 {
		fix += ", or name one of " + strings.Join(e.others, ", ")
	}
	return fmt.Sprintf("there is no context %q; %s", e.name, fix)
}

// Names returns those of all contexts, sorted.
func (s Store) Names() ([]string, error) {
	files, err := os.ReadDir(s.folder())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list the contexts: %w", err)
	}
	var names []string
	for _, file := range files {
		if name, ours := strings.CutSuffix(file.Name(), extension); ours && validName.MatchString(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, nil
}

// Current returns the name of the current context, or "" if the user has chosen none.
func (s Store) Current() (string, error) {
	if _, err := os.Lstat(s.currentFile()); err != nil {
		// A home that cannot be entered, as under some service managers, has no choice in it either.
		return "", nil //nolint:nilerr // See above.
	}
	data, err := os.ReadFile(s.currentFile())
	if err != nil {
		return "", fmt.Errorf("read the current context: %w", err)
	}
	name := strings.TrimSpace(string(data))
	if name == "" {
		return "", ErrCurrentRemoved
	}
	if _, err := s.Path(name); err != nil {
		return "", fmt.Errorf("%s is damaged", s.currentFile())
	}
	if _, err := s.File(name); errors.Is(err, fs.ErrNotExist) {
		return "", ErrCurrentRemoved
	}
	return name, nil
}

// Use makes a context the current one.
func (s Store) Use(name string) error {
	if _, err := s.File(name); err != nil {
		return err
	}
	return userfile.Write(s.currentFile(), []byte(name+"\n"))
}

// UseNone forgets that a context was chosen.
func (s Store) UseNone() error {
	if err := userfile.Remove(s.currentFile()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Remove deletes a context. If it is the current one, Current fails until the user chooses again, even if the name returns.
func (s Store) Remove(name string) error {
	path, err := s.File(name)
	if err != nil {
		return err
	}
	if err := userfile.Remove(path); err != nil {
		return err
	}
	if _, err := s.Current(); !errors.Is(err, ErrCurrentRemoved) {
		return nil
	}
	return userfile.Update(s.currentFile(), func(chosen []byte) ([]byte, error) {
		if strings.TrimSpace(string(chosen)) != name {
			return nil, nil
		}
		return []byte("\n"), nil
	})
}
