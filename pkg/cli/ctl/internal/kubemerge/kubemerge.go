// Package kubemerge adds a context to the kubeconfig files that kubectl reads, by kubectl's rules and under its locks.
// It does without clientcmd, which writes in place, and drops comments and the fields that it does not know.
package kubemerge

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/pki"
)

// lockWait is far longer than kubectl holds a lock.
const lockWait = 5 * time.Second

// ErrTaken says that a name in the files may be another cluster's.
var ErrTaken = errors.New("nothing was changed")

// Paths returns the files that kubectl reads, the one that wins first.
func Paths() ([]string, error) {
	var paths []string
	for _, path := range filepath.SplitList(os.Getenv("KUBECONFIG")) {
		if path != "" && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	if len(paths) > 0 {
		return paths, nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return nil, fmt.Errorf("name the kubeconfig with $KUBECONFIG, since %w", err)
	}
	return []string{filepath.Join(home, ".kube", "config")}, nil
}

// Check fails if Merge could not read the files.
func Check(paths []string) error {
	_, err := readAll(paths)
	return err
}

// Result says what Merge did.
type Result struct {
	Context string `json:"context"`
	// Path is the file that has the context's user.
	Path string `json:"path"`
	// Replaced says that there was such a user already.
	Replaced bool `json:"replaced"`
	// Current says that kubectl uses the context unless it is told otherwise.
	Current bool `json:"current"`
	// Exposed says that the user has a secret, and that others may read its file.
	Exposed bool `json:"exposed"`
}

// Merge adds the first cluster, user and context of a kubeconfig. Each replaces its namesake in the first file that has one, and
// otherwise goes to the first file that exists, or else to the last. The context becomes the current one only if there is none.
// Without overwrite, a namesake that may be another cluster's gives ErrTaken.
func Merge(ctx context.Context, paths []string, kubeconfig []byte, overwrite bool) (*Result, error) {
	var added clientcmdv1.Config
	if yaml.Unmarshal(kubeconfig, &added) != nil || len(added.Clusters) == 0 || len(added.AuthInfos) == 0 || len(added.Contexts) == 0 {
		return nil, errors.New("there is no context to merge")
	}
	cluster, user, named := added.Clusters[0], added.AuthInfos[0], added.Contexts[0]
	unlock, err := lock(ctx, paths)
	if err != nil {
		return nil, err
	}
	defer unlock()
	all, err := readAll(paths)
	if err != nil {
		return nil, err
	}
	if taken := all.taken(cluster, named); taken != "" && !overwrite {
		return nil, fmt.Errorf("%w, since %s", ErrTaken, taken)
	}

	userFile := all.placeOf(users, user.Name)
	result := &Result{Context: named.Name, Path: userFile.path, Replaced: userFile.index(users, user.Name) >= 0}
	// What a person has added to a cluster or a context stays, such as a proxy or a namespace. Two ways to log in would clash.
	err = errors.Join(
		all.placeOf(clusters, cluster.Name).put(clusters, cluster.Name, cluster.Cluster, func(field string) bool {
			return field != "certificate-authority" && field != "insecure-skip-tls-verify"
		}),
		userFile.put(users, user.Name, user.AuthInfo, func(field string) bool { return field == "extensions" }),
		all.placeOf(contexts, named.Name).put(contexts, named.Name, named.Context, func(string) bool { return true }),
	)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(all, func(f *file) bool { return f.config.CurrentContext != "" }); i >= 0 {
		result.Current = all[i].config.CurrentContext == named.Name
	} else {
		all.placeOf(contexts, named.Name).setCurrent(named.Name)
		result.Current = true
	}
	for _, f := range all {
		if err := f.write(); err != nil {
			return nil, err
		}
	}
	result.Exposed = user.AuthInfo.Exec == nil && userFile.readByOthers()
	return result, nil
}

type files []*file

func readAll(paths []string) (all files, err error) {
	for _, path := range paths {
		f, err := read(path)
		if err != nil {
			return nil, err
		}
		all = append(all, f)
	}
	return all, nil
}

// find returns the entry that kubectl would use. Its index is negative if there is none.
func (all files) find(s section, name string) (*file, int) {
	for _, f := range all {
		if i := f.index(s, name); i >= 0 {
			return f, i
		}
	}
	return nil, -1
}

func (all files) placeOf(s section, name string) *file {
	if f, i := all.find(s, name); i >= 0 {
		return f
	}
	if i := slices.IndexFunc(all, func(f *file) bool { return f.exists }); i >= 0 {
		return all[i]
	}
	return all[len(all)-1]
}

// taken says which of the names may belong to another cluster, if any does.
func (all files) taken(cluster clientcmdv1.NamedCluster, named clientcmdv1.NamedContext) string {
	clusterFile, i := all.find(clusters, cluster.Name)
	if i >= 0 {
		// Neither is proof alone: private addresses repeat, and a restored copy has its original's CA.
		switch old := clusterFile.config.Clusters[i].Cluster; {
		case old.Server != cluster.Cluster.Server:
			return fmt.Sprintf("%s has a cluster %q with another server than %s", clusterFile.path, cluster.Name, cluster.Cluster.Server)
		case !shareAuthority(clusterFile.authorities(old), cluster.Cluster.CertificateAuthorityData):
			return fmt.Sprintf("%s has a cluster %q with another CA, as it would after a rotation of the kubernetes CA too",
				clusterFile.path, cluster.Name)
		}
	}
	user := named.Context.AuthInfo
	if f, i := all.find(users, user); i >= 0 && clusterFile == nil {
		return fmt.Sprintf("%s has a user %q, and no cluster %q", f.path, user, cluster.Name)
	}
	for _, f := range all {
		for _, other := range f.config.Contexts {
			winner, _ := all.find(contexts, other.Name)
			if winner == f && other.Context.Cluster != cluster.Name && (other.Name == named.Name || other.Context.AuthInfo == user) {
				return fmt.Sprintf("%s has a context %q with the user %q, for the cluster %q",
					f.path, other.Name, other.Context.AuthInfo, other.Context.Cluster)
			}
		}
	}
	return ""
}

func shareAuthority(a, b []byte) bool {
	these, _ := pki.ParseCertificates(a)
	those, _ := pki.ParseCertificates(b)
	return slices.ContainsFunc(these, func(this *x509.Certificate) bool {
		return slices.ContainsFunc(those, func(that *x509.Certificate) bool {
			return bytes.Equal(this.RawSubjectPublicKeyInfo, that.RawSubjectPublicKeyInfo)
		})
	})
}

// lock makes FILE.lock for each file, in kubectl's order. A file beside which none can be made cannot be replaced either.
func lock(ctx context.Context, paths []string) (unlock func(), err error) {
	if !slices.ContainsFunc(paths, func(path string) bool { _, err := os.Stat(path); return err == nil }) {
		if err := os.MkdirAll(filepath.Dir(paths[len(paths)-1]), 0o700); err != nil {
			return nil, err
		}
	}
	var held []string
	unlock = func() {
		for _, path := range held {
			_ = os.Remove(path)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	for _, path := range slices.Sorted(slices.Values(paths)) {
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			continue
		}
		// Two spellings of one path have one lock.
		if path, err = filepath.Abs(path + ".lock"); err != nil || slices.Contains(held, path) {
			continue
		}
		for {
			made, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600)
			if err == nil {
				held, _ = append(held, path), made.Close()
			}
			if !errors.Is(err, fs.ErrExist) {
				break
			}
			select {
			case <-time.After(10 * time.Millisecond):
			case <-ctx.Done():
				unlock()
				return nil, fmt.Errorf("nothing was changed, since another program holds %s; if none is running, delete that file", path)
			}
		}
	}
	return unlock, nil
}
