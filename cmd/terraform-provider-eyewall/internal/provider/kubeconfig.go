package provider

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/ephemeral"
	"github.com/hashicorp/terraform-plugin-framework/ephemeral/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/kubeconfig"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// personalTTL is the longest that a cluster signs a certificate for any caller.
const personalTTL = 5 * time.Minute

type kubeconfigResource struct{ configured }

type kubeconfigModel struct {
	connection
	TTL         types.String `tfsdk:"ttl"`
	Timeout     types.String `tfsdk:"timeout"`
	Kubeconfig  types.String `tfsdk:"kubeconfig"`
	Host        types.String `tfsdk:"host"`
	CA          types.String `tfsdk:"cluster_ca_certificate"`
	Certificate types.String `tfsdk:"client_certificate"`
	Key         types.String `tfsdk:"client_key"`
}

func newKubeconfigResource() ephemeral.EphemeralResource { return &kubeconfigResource{} }

func (*kubeconfigResource) Metadata(_ context.Context, request ephemeral.MetadataRequest, response *ephemeral.MetadataResponse) {
	response.TypeName = request.ProviderTypeName + "_kubeconfig"
}

func (r *kubeconfigResource) Configure(_ context.Context, request ephemeral.ConfigureRequest, _ *ephemeral.ConfigureResponse) {
	r.configure(request.ProviderData)
}

func (*kubeconfigResource) Schema(_ context.Context, _ ephemeral.SchemaRequest, response *ephemeral.SchemaResponse) {
	response.Schema = schema.Schema{
		Description: "A short-lived way into Kubernetes for the Kubernetes and Helm providers, with the name and the groups of the " +
			"credentials. It is made anew for each plan and each apply, and stored in neither. Give it `depends_on` the eyewall_cluster.",
		Attributes: withEphemeralConnection(map[string]schema.Attribute{
			"ttl": schema.StringAttribute{
				Optional: true, Validators: validDuration(),
				Description: "How long it lasts, which must cover the whole apply. Up to 5m, the default, the user is `eyewall:user:NAME`. " +
					"A longer one needs an admin's credentials, has the user `NAME`, and is listed by `ctl kubeconfig list`.",
			},
			"timeout": schema.StringAttribute{
				Optional: true, Validators: validDuration(), Description: "How long to wait for the cluster to answer. The default is 20s.",
			},
			"kubeconfig":             schema.StringAttribute{Computed: true, Sensitive: true, Description: "The whole kubeconfig file."},
			"host":                   schema.StringAttribute{Computed: true, Description: "The URL of Kubernetes."},
			"cluster_ca_certificate": schema.StringAttribute{Computed: true, Description: "The CAs that verify it, in PEM."},
			"client_certificate":     schema.StringAttribute{Computed: true, Description: "The client's certificate, in PEM."},
			"client_key":             schema.StringAttribute{Computed: true, Sensitive: true, Description: "Its private key, in PEM."},
		}),
	}
}

func (r *kubeconfigResource) Open(ctx context.Context, request ephemeral.OpenRequest, response *ephemeral.OpenResponse) {
	var m kubeconfigModel
	if response.Diagnostics.Append(request.Config.Get(ctx, &m)...); response.Diagnostics.HasError() {
		return
	}
	unknown := types.StringUnknown()
	m.Kubeconfig, m.Host, m.CA, m.Certificate, m.Key = unknown, unknown, unknown, unknown, unknown
	if r.settings.canOpen(m.connection) && !m.TTL.IsUnknown() {
		err := r.settings.use(ctx, m.connection, func(c *client.Client) error {
			config, err := persist(ctx, durationOr(m.Timeout, electionTimeout), func(ctx context.Context) (kubeconfig.Config, error) {
				return ownKubeconfig(ctx, c, durationOr(m.TTL, personalTTL))
			})
			if err != nil {
				return err
			}
			file, err := config.YAML()
			m.Kubeconfig, m.Host, m.CA = types.StringValue(string(file)), types.StringValue(config.Server), types.StringValue(string(config.CA))
			m.Certificate, m.Key = types.StringValue(string(config.Certificate)), types.StringValue(string(config.Key))
			return err
		})
		if failed(&response.Diagnostics, "Cannot get a kubeconfig", err) {
			return
		}
	}
	response.Diagnostics.Append(response.Result.Set(ctx, m)...)
}

func ownKubeconfig(ctx context.Context, c *client.Client, ttl time.Duration) (kubeconfig.Config, error) {
	access, err := c.Kubernetes().GetKubernetesAccess(ctx, &pb.GetKubernetesAccessRequest{})
	if err != nil {
		return kubeconfig.Config{}, err
	}
	key, csr, err := pki.NewKeyAndCSR()
	if err != nil {
		return kubeconfig.Config{}, err
	}
	name := access.GetUser()[strings.LastIndex(access.GetUser(), ":")+1:]
	config := kubeconfig.Config{Cluster: access.GetCluster(), User: name, Server: access.GetServer(), CA: access.GetCa(), Key: key}
	if ttl <= personalTTL {
		signed, err := c.Kubernetes().SignKubernetesCertificate(ctx, &pb.SignKubernetesCertificateRequest{Csr: csr, Ttl: durationpb.New(ttl)})
		config.Certificate = signed.GetCertificate()
		return config, err
	}
	issued, err := c.IssueKubernetesCredential(ctx, &pb.IssueKubernetesCredentialRequest{
		Kind: pb.CredentialKind_CREDENTIAL_KIND_USER, Csr: csr, User: name, Groups: access.GetGroups(), Ttl: durationpb.New(ttl),
	})
	if err != nil {
		return config, fmt.Errorf("issue one with a ttl of more than 5m: %w", err)
	}
	config.Certificate = issued.GetCertificate()
	return config, nil
}
