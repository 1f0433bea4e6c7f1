package provider

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/secrets"
	"github.com/eyewall-k8s/eyewall/pkg/userdata"
)

// write returns the user data. A value that is unknown gets a stand-in that fits the rest, so that
// whatever is reported then would be wrong with any value. Read never meets one.
func (m *userDataModel) write(diagnostics *diag.Diagnostics) []byte {
	o := userdata.Options{
		Format: userdata.Format(m.Format.ValueString()), Role: userdata.Role(m.Role.ValueString()), Cluster: m.cluster(diagnostics),
		Hostname: m.Hostname.ValueString(), Address: m.Address.ValueString(), LeaveOnShutdown: m.LeaveOnShutdown.ValueBool(),
		Package: downloadOf(m.PackageURL, m.PackageSHA256), MaxSize: int(m.MaxSize.ValueInt64()),
	}
	m.setSecret(&o, diagnostics)
	if m.Role.IsUnknown() {
		if o.Role = userdata.Worker; o.Secrets != nil {
			o.Role = userdata.Controller
		}
	}
	hasPlugins := m.CNIPluginsURL.ValueString()+m.CNIPluginsSHA256.ValueString() != ""
	if m.Format.IsUnknown() && hasPlugins {
		o.Format = userdata.Ignition
	}
	if o.Format == userdata.Ignition || hasPlugins {
		o.CNIPlugins = downloadOf(m.CNIPluginsURL, m.CNIPluginsSHA256)
	}
	if m.MaxSize.IsUnknown() {
		o.MaxSize = math.MaxInt32
	}
	servers, serversName := m.Servers, "servers"
	if o.Secrets != nil {
		servers, serversName = m.OtherServers, "other_servers"
	} else if m.SecretsFile.IsNull() && len(m.OtherServers.Elements()) > 0 {
		refuseUserData(diagnostics, "other_servers is only for the first controller, which has secrets_file; give this host servers")
	}
	if o.Servers = knownTexts(servers); !listIsKnown(servers) || m.SecretsFile.IsUnknown() && o.Token != nil {
		o.Servers = append(o.Servers, "a")
	}
	if diagnostics.HasError() {
		return nil
	}

	data, err := userdata.Make(o)
	reportUserData(diagnostics, err, map[string]string{
		"Format": "format", "Role": "role", "Cluster": "config", "Secrets": "secrets_file", "Token": "token", "Servers": serversName,
		"Hostname": "hostname", "Address": "address", "LeaveOnShutdown": "leave_on_shutdown", "MaxSize": "max_size",
		"Package.URL": "package_url", "Package.SHA256": "package_sha256",
		"CNIPlugins.URL": "cni_plugins_url", "CNIPlugins.SHA256": "cni_plugins_sha256",
	})
	return data
}

func (m *userDataModel) cluster(diagnostics *diag.Diagnostics) *config.Cluster {
	text := m.Config.ValueString()
	if m.Config.IsUnknown() || m.BaseDir.IsUnknown() {
		text = "{name: a, kubernetesVersion: v1.37.0}"
	}
	c, err := config.Generators{}.LoadText(text, config.TextOptions{Dir: m.BaseDir.ValueString(), WithoutAddons: true})
	if err != nil {
		diagnostics.AddError("Invalid cluster file", err.Error())
	}
	return c
}

// setSecret bears in mind that an unknown value may turn out to be null, as a conditional one does.
func (m *userDataModel) setSecret(o *userdata.Options, diagnostics *diag.Diagnostics) {
	var err error
	if !m.SecretsFile.IsNull() && !m.SecretsFile.IsUnknown() {
		if o.Secrets, err = secrets.Parse([]byte(m.SecretsFile.ValueString())); err != nil {
			refuseUserData(diagnostics, fmt.Sprintf("secrets_file must be that of an eyewall_secrets: %v", err))
		}
	}
	if !m.Token.IsNull() && !m.Token.IsUnknown() {
		token, err := identity.ParseJoinToken(m.Token.ValueString())
		if o.Token = &token; err != nil {
			refuseUserData(diagnostics, fmt.Sprintf("token must be that of an eyewall_join_token or an eyewall_secrets: %v", err))
		}
	}
	if o.Secrets != nil || o.Token != nil || !m.Token.IsUnknown() && !m.SecretsFile.IsUnknown() {
		return
	}
	standIn, _, err := newBootSecrets(nil)
	switch {
	case err != nil:
		diagnostics.AddError("Cannot check the user data", err.Error())
	case m.Token.IsUnknown():
		o.Token = &standIn.WorkerToken
	default:
		o.Secrets = standIn.Secrets
	}
}

func downloadOf(url, sha256 types.String) userdata.Download {
	d := userdata.Download{URL: url.ValueString(), SHA256: sha256.ValueString()}
	if url.IsUnknown() {
		d.URL = "http://a"
	}
	if sha256.IsUnknown() {
		d.SHA256 = strings.Repeat("0", 64)
	}
	return d
}

// reportUserData gives each of the SDK's errors under the name of its attribute.
func reportUserData(diagnostics *diag.Diagnostics, err error, attributes map[string]string) {
	var joined interface{ Unwrap() []error }
	if errors.As(err, &joined) {
		for _, each := range joined.Unwrap() {
			reportUserData(diagnostics, each, attributes)
		}
	} else if mistake, ok := errors.AsType[*userdata.OptionError](err); ok {
		refuseUserData(diagnostics, attributes[mistake.Field]+" "+mistake.Problem)
	} else if err != nil {
		refuseUserData(diagnostics, err.Error())
	}
}

// refuseUserData points at no attribute, since Terraform would then print its lines, with any secret that is written there.
func refuseUserData(diagnostics *diag.Diagnostics, detail string) {
	diagnostics.AddError("Invalid user data", detail+".")
}
