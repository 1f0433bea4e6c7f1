// Package kubemerge adds a context to the kubeconfig files that kubectl reads, with kubectl's own library.
package kubemerge

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"runtime"
	"slices"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/eyewall-k8s/eyewall/pkg/pki"
)

// ErrTaken says that a name in the files may be another cluster's.
var ErrTaken = errors.New("nothing was changed")

// Check fails if Merge could not read the files. It leaves out the library's error, which may quote a secret.
func Check() error {
	for _, path := range clientcmd.NewDefaultPathOptions().GetLoadingPrecedence() {
		var unread *fs.PathError
		switch _, err := clientcmd.LoadFromFile(path); {
		case err == nil || errors.Is(err, fs.ErrNotExist):
		case errors.As(err, &unread):
			return fmt.Errorf("read the kubeconfig: %w", err)
		default:
			return fmt.Errorf("nothing was changed, since %s is damaged, or is no kubeconfig; "+
				"mend what `kubectl config view` reports, or name another file with $KUBECONFIG", path)
		}
	}
	return nil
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

// Merge adds the current context of a kubeconfig, with its cluster and its user. It becomes kubectl's current one only if there
// is none. Without overwrite, a namesake that may be another cluster's gives ErrTaken.
func Merge(kubeconfig []byte, overwrite bool) (*Result, error) {
	added, err := clientcmd.Load(kubeconfig)
	if err != nil || api.MinifyConfig(added) != nil {
		return nil, errors.New("there is no context to merge")
	}
	if err := Check(); err != nil {
		return nil, err
	}
	files := clientcmd.NewDefaultPathOptions()
	all, err := files.GetStartingConfig()
	if err != nil {
		return nil, err
	}
	if why := taken(all, added); why != "" && !overwrite {
		return nil, fmt.Errorf("%w, since %s", ErrTaken, why)
	}

	name := added.CurrentContext
	context := added.Contexts[name]
	cluster, user := added.Clusters[context.Cluster], added.AuthInfos[context.AuthInfo]
	result := &Result{Context: name, Path: files.GetDefaultFilename()}
	// What a person has added to a cluster or a context stays, such as a proxy or a namespace. Two ways to log in would clash.
	if old := all.Clusters[context.Cluster]; old != nil {
		old.Server, old.CertificateAuthorityData = cluster.Server, cluster.CertificateAuthorityData
		old.CertificateAuthority, old.InsecureSkipTLSVerify, cluster = "", false, old
	}
	if old := all.AuthInfos[context.AuthInfo]; old != nil {
		user.LocationOfOrigin, result.Path, result.Replaced = old.LocationOfOrigin, old.LocationOfOrigin, true
	}
	if old := all.Contexts[name]; old != nil {
		old.Cluster, old.AuthInfo, context = context.Cluster, context.AuthInfo, old
	}
	all.Clusters[context.Cluster], all.AuthInfos[context.AuthInfo], all.Contexts[name] = cluster, user, context
	all.CurrentContext = cmp.Or(all.CurrentContext, name)
	if err := clientcmd.ModifyConfig(files, *all, false); err != nil {
		return nil, fmt.Errorf("write the kubeconfig: %w", err)
	}
	result.Current, result.Exposed = all.CurrentContext == name, user.Exec == nil && readByOthers(result.Path)
	return result, nil
}

// taken says which of the added names may belong to another cluster, if any does.
func taken(all, added *api.Config) string {
	context := added.Contexts[added.CurrentContext]
	// Neither the server nor the CA is proof alone: private addresses repeat, and a restored copy has its original's CA.
	switch old, cluster := all.Clusters[context.Cluster], added.Clusters[context.Cluster]; {
	case old == nil:
		if user := all.AuthInfos[context.AuthInfo]; user != nil {
			return fmt.Sprintf("%s has a user %q, and no cluster %q", user.LocationOfOrigin, context.AuthInfo, context.Cluster)
		}
	case old.Server != cluster.Server:
		return fmt.Sprintf("%s has a cluster %q with another server than %s", old.LocationOfOrigin, context.Cluster, cluster.Server)
	case !shareAuthority(old, cluster):
		return fmt.Sprintf("%s has a cluster %q with another CA, as it would after a rotation of the kubernetes CA too",
			old.LocationOfOrigin, context.Cluster)
	}
	for _, name := range slices.Sorted(maps.Keys(all.Contexts)) {
		if other := all.Contexts[name]; other.Cluster != context.Cluster && (name == added.CurrentContext || other.AuthInfo == context.AuthInfo) {
			return fmt.Sprintf("%s has a context %q with the user %q, for the cluster %q",
				other.LocationOfOrigin, name, other.AuthInfo, other.Cluster)
		}
	}
	return ""
}

func shareAuthority(old, cluster *api.Cluster) bool {
	// This reads a CA that the entry names by its path. One that cannot be read matches none.
	old = old.DeepCopy()
	_ = api.FlattenConfig(&api.Config{Clusters: map[string]*api.Cluster{"": old}})
	these, _ := pki.ParseCertificates(old.CertificateAuthorityData)
	those, _ := pki.ParseCertificates(cluster.CertificateAuthorityData)
	return slices.ContainsFunc(these, func(this *x509.Certificate) bool {
		return slices.ContainsFunc(those, func(that *x509.Certificate) bool {
			return bytes.Equal(this.RawSubjectPublicKeyInfo, that.RawSubjectPublicKeyInfo)
		})
	})
}

// readByOthers is false on Windows, where a mode says nothing of that.
func readByOthers(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().Perm()&0o044 != 0 && runtime.GOOS != "windows"
}
