package client

import (
	"fmt"
	"slices"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/internal/userfile"
)

// OpenRenewing is Open for a Client that keeps its file current, as ctl does. It stores the credentials there when Eyewall's CA
// is rotated, and Close adds the controllers that the file does not name. If the file cannot be written, and the credentials
// will therefore end with the old CA, it calls unstored with the reason.
func OpenRenewing(path string, unstored func(error), servers ...string) (*Client, error) {
	c, err := Open(path, servers...)
	if err != nil {
		return nil, err
	}
	opened := c.wallet.Credentials()
	file := credentialsFile{path: path}
	if file.holder, err = opened.Identity(); err != nil {
		return nil, err
	}
	stored := func(err error) bool {
		if err != nil && opened.DurableKey == "" {
			unstored(fmt.Errorf("the eyewall CA has changed, and the renewed credentials cannot be stored: %w. "+
				"If the old CA is still to be retired, these stop working then; use a copy that can be written", err))
		}
		return err == nil
	}
	c.MayRenew = func() bool { return stored(file.rewrite(func(*identity.Credentials) bool { return true })) }
	c.Renewed = func(renewed *identity.Credentials) {
		stored(file.rewrite(func(credentials *identity.Credentials) bool {
			*credentials = *credentials.Renewed(renewed.CA, renewed.Certificate, renewed.Key)
			return true
		}))
	}
	// Other servers may be a copy of the cluster, restored for a drill, which must not become the default.
	if len(servers) == 0 {
		c.closing = func() { file.rememberServers(c.Servers()) }
	}
	return c, nil
}

type credentialsFile struct {
	path string
	// holder is whose credentials it held when it was opened.
	holder identity.Identity
}

// rememberServers keeps the file working as controllers are replaced. It is only a help: a file that cannot be written stays as it is.
func (f credentialsFile) rememberServers(servers []string) {
	_ = f.rewrite(func(credentials *identity.Credentials) bool {
		before := credentials.LearnedServers
		credentials.LearnedServers = slices.DeleteFunc(slices.Clone(servers), func(server string) bool {
			return slices.Contains(credentials.Servers, server)
		})
		return len(servers) > 0 && !slices.Equal(before, credentials.LearnedServers)
	})
}

// rewrite replaces the file, if change says that it has changed the credentials.
func (f credentialsFile) rewrite(change func(*identity.Credentials) bool) error {
	return userfile.Update(f.path, func(old []byte) ([]byte, error) {
		credentials, err := identity.ParseCredentials(old)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.path, err)
		}
		if holder, _ := credentials.Identity(); holder != f.holder {
			return nil, fmt.Errorf("%s has been replaced with other credentials", f.path)
		}
		if !change(credentials) {
			return nil, nil
		}
		return credentials.Marshal(), nil
	})
}
