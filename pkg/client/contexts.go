package client

import "github.com/eyewall-k8s/eyewall/pkg/internal/contexts"

// Contexts returns the names that this user gave to `ctl context add`, sorted.
func Contexts() ([]string, error) {
	store, err := contexts.OfUser()
	if err != nil {
		return nil, err
	}
	return store.Names()
}

// ContextFile returns the path of a context's credentials file, for Open. If there is no such context, the error wraps fs.ErrNotExist.
func ContextFile(name string) (string, error) {
	store, err := contexts.OfUser()
	if err != nil {
		return "", err
	}
	return store.File(name)
}
