package provider

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/attr"
	datasourceschema "github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	ephemeralschema "github.com/hashicorp/terraform-plugin-framework/ephemeral/schema"
	resourceschema "github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-log/tflog"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// attemptTimeout gives up on a controller that froze while it was being asked.
	attemptTimeout = 30 * time.Second
	// attemptPause is short, since each attempt spends seconds looking for a controller.
	attemptPause = 500 * time.Millisecond

	credentialsDescription = "The text of a credentials file, such as `eyewall_secrets.NAME.credentials`. " +
		"Without it, the provider's are used. " +
		"Text outlives a rotation of the eyewall CA only if the credentials are durable. A refresh uses those in the state, so " +
		"replace ones that have stopped working with `-refresh=false`."
	serversDescription = "Controllers, each as HOST or HOST:PORT. They replace those in the credentials."
)

// connection is embedded in the model of whatever calls a cluster.
type connection struct {
	Credentials types.String `tfsdk:"credentials"`
	Servers     types.List   `tfsdk:"servers"`
}

// noConnection uses the provider block, as an import does.
func noConnection() connection {
	return connection{Credentials: types.StringNull(), Servers: types.ListNull(types.StringType)}
}

// withConnection adds a connection's attributes to those of a resource.
func withConnection(attributes map[string]resourceschema.Attribute) map[string]resourceschema.Attribute {
	attributes["credentials"] = resourceschema.StringAttribute{
		Optional: true, Sensitive: true, Description: credentialsDescription, Validators: credentialsValidators(),
	}
	attributes["servers"] = resourceschema.ListAttribute{
		Optional: true, ElementType: types.StringType, Description: serversDescription, Validators: serversValidators(),
	}
	return attributes
}

// withDataConnection is withConnection for a data source.
func withDataConnection(attributes map[string]datasourceschema.Attribute) map[string]datasourceschema.Attribute {
	attributes["credentials"] = datasourceschema.StringAttribute{
		Optional: true, Sensitive: true, Description: credentialsDescription, Validators: credentialsValidators(),
	}
	attributes["servers"] = datasourceschema.ListAttribute{
		Optional: true, ElementType: types.StringType, Description: serversDescription, Validators: serversValidators(),
	}
	return attributes
}

// withEphemeralConnection is withConnection for an ephemeral resource.
func withEphemeralConnection(attributes map[string]ephemeralschema.Attribute) map[string]ephemeralschema.Attribute {
	attributes["credentials"] = ephemeralschema.StringAttribute{
		Optional: true, Sensitive: true, Description: credentialsDescription, Validators: credentialsValidators(),
	}
	attributes["servers"] = ephemeralschema.ListAttribute{
		Optional: true, ElementType: types.StringType, Description: serversDescription, Validators: serversValidators(),
	}
	return attributes
}

func credentialsValidators() []validator.String {
	return []validator.String{stringvalidator.LengthAtLeast(1)}
}

func serversValidators() []validator.List {
	return []validator.List{listvalidator.SizeAtLeast(1), listvalidator.NoNullValues()}
}

// known reports whether the connection's own values are. On the first plan they are not.
func (c connection) known() bool {
	return !c.Credentials.IsUnknown() && !c.Servers.IsUnknown() && !slices.ContainsFunc(c.Servers.Elements(), attr.Value.IsUnknown)
}

// canOpen is known for a connection that may depend on the provider block, which can have unknown values too.
func (p *settings) canOpen(c connection) bool {
	if !c.known() || !c.Credentials.IsNull() {
		return c.known()
	}
	return p != nil && !p.Credentials.IsUnknown() && !p.Config.IsUnknown() && !p.Context.IsUnknown()
}

// open returns a client, which connects at its first call. The caller closes it.
func (p *settings) open(ctx context.Context, c connection) (*client.Client, error) {
	if !p.canOpen(c) {
		return nil, errors.New("the cluster's credentials or servers are not known yet; apply what they depend on first, with -target")
	}
	var servers []string
	for _, element := range c.Servers.Elements() {
		server := element.(types.String).ValueString()
		parsed, err := rpc.ParseServers(server)
		if err != nil {
			return nil, fmt.Errorf("servers: %q is not HOST or HOST:PORT, such as 192.0.2.11:%d", server, rpc.DefaultPort)
		}
		servers = append(servers, parsed...)
	}
	if text := p.text(c); !text.IsNull() {
		return p.openText(text.ValueString(), servers)
	}
	path, err := p.file()
	if err != nil {
		return nil, err
	}
	return client.OpenRenewing(path, func(err error) { tflog.Warn(ctx, err.Error()) }, servers...)
}

// text returns the credentials that a connection has as text, or null if they are in a file.
func (p *settings) text(c connection) types.String {
	if c.Credentials.IsNull() && p != nil {
		return p.Credentials
	}
	return c.Credentials
}

// openText renews only durable credentials. The cluster would take others for renewed, although nothing could store them.
func (p *settings) openText(text string, servers []string) (*client.Client, error) {
	credentials, err := identity.ParseCredentials([]byte(text))
	if err != nil {
		return nil, fmt.Errorf("credentials: %w", err)
	}
	if len(servers)+len(credentials.Servers)+len(credentials.LearnedServers) == 0 {
		return nil, errors.New("the credentials name no controller; set `servers`")
	}
	if p == nil || credentials.DurableKey == "" {
		return client.New(credentials, servers...)
	}
	c, err := client.New(p.renewals.newest(credentials), servers...)
	if err != nil {
		return nil, err
	}
	c.MayRenew = func() bool { return false }
	c.Renewed = func(renewed *identity.Credentials) {
		p.renewals.offer(renewal{Holder: holderOf(renewed), CA: renewed.CA, Certificate: renewed.Certificate, fresh: true})
	}
	return c, nil
}

// file returns the credentials file that the provider block names, or else the environment.
func (p *settings) file() (string, error) {
	path, name := p.Config.ValueString(), p.Context.ValueString()
	if path == "" && name == "" {
		path, name = os.Getenv("EYEWALL_CONFIG"), os.Getenv("EYEWALL_CONTEXT")
	}
	switch {
	case path == "" && name == "":
		return "", errors.New("nothing names the cluster; set `credentials` here, or `credentials`, `config` or `context` in the " +
			"provider block, or $EYEWALL_CONFIG or $EYEWALL_CONTEXT. An import uses only the provider block and the environment")
	case name == "":
		return path, nil
	}
	file, err := client.ContextFile(name)
	if err == nil && path != "" && filepath.Clean(path) != file {
		return "", errors.New("$EYEWALL_CONFIG and $EYEWALL_CONTEXT name different credentials; unset one")
	}
	return file, err
}

// awaitCluster returns once a leader answers, or ctx ends. It waits out hosts that are still booting, but not a refusal.
func awaitCluster(ctx context.Context, c *client.Client) error {
	var cause error
	for {
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		_, err := c.GetStatus(attempt, &pb.GetStatusRequest{})
		cancel()
		code := status.Code(err)
		if err == nil || code != codes.Unavailable && code != codes.DeadlineExceeded && ctx.Err() == nil {
			return err
		}
		if cause == nil || code == codes.Unavailable {
			cause = err
		}
		if !watch.Sleep(ctx, attemptPause) {
			return fmt.Errorf("gave up waiting for the cluster to answer: %w", cause)
		}
	}
}
