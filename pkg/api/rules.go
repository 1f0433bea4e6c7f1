package api

import (
	"slices"
	"strings"

	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// rule says who may make a call, and which controller answers it.
type rule struct {
	roles []identity.Role
	// local calls are answered by whichever controller is asked. The rest are the leader's.
	local bool
	// newcomers lets in a caller of whom this replica has no record yet. One that was removed stays out.
	newcomers bool
	// audited calls leave an entry in the audit log when they are refused for what they ask, and not only for who asks.
	audited bool
}

// needs says who may make the call, and how to become the least of them.
func (r rule) needs() string {
	var names []string
	for _, role := range []identity.Role{identity.Viewer, identity.Operator, identity.Admin, identity.Node, identity.Controller} {
		if slices.Contains(r.roles, role) {
			names = append(names, string(role))
		}
	}
	if len(names) == 0 {
		return "which no certificate allows"
	}
	last := len(names) - 1
	needed := "which needs the role " + strings.TrimPrefix(strings.Join(names[:last], ", ")+" or "+names[last], " or ")
	if identity.Role(names[0]).Operates() {
		needed += "; an admin issues such credentials with `ctl access create NAME --role " + names[0] + "`"
	}
	return needed
}

// rules is the role table. A method that is not in it is denied to everyone.
func rules() map[string]rule {
	var (
		admins      = []identity.Role{identity.Admin}
		operators   = []identity.Role{identity.Admin, identity.Operator}
		viewers     = []identity.Role{identity.Admin, identity.Operator, identity.Viewer}
		nodes       = []identity.Role{identity.Node}
		controllers = []identity.Role{identity.Controller}
		// A host that joins has no certificate yet. Its handler checks the token, as that of durable credentials checks their key.
		candidates = []identity.Role{identity.Anonymous}
	)
	return map[string]rule{
		pb.ClusterService_GetVersion_FullMethodName:                {roles: viewers, local: true},
		pb.ClusterService_GetStatus_FullMethodName:                 {roles: viewers},
		pb.ClusterService_ListNodes_FullMethodName:                 {roles: viewers},
		pb.ClusterService_GetNode_FullMethodName:                   {roles: viewers},
		pb.ClusterService_CheckStop_FullMethodName:                 {roles: viewers},
		pb.ClusterService_RemoveNode_FullMethodName:                {roles: operators, audited: true},
		pb.ClusterService_Backup_FullMethodName:                    {roles: admins},
		pb.ClusterService_GetOperation_FullMethodName:              {roles: viewers},
		pb.ClusterService_ListOperations_FullMethodName:            {roles: viewers},
		pb.ClusterService_ControlOperation_FullMethodName:          {roles: operators, audited: true},
		pb.ClusterService_GetHistory_FullMethodName:                {roles: viewers},
		pb.ClusterService_GetAudit_FullMethodName:                  {roles: viewers},
		pb.ClusterService_GetConfig_FullMethodName:                 {roles: viewers},
		pb.ClusterService_PlanChange_FullMethodName:                {roles: viewers},
		pb.ClusterService_ApplyChange_FullMethodName:               {roles: operators, audited: true},
		pb.ClusterService_Rotate_FullMethodName:                    {roles: operators, audited: true},
		pb.ClusterService_ListBootstrapTokens_FullMethodName:       {roles: viewers},
		pb.ClusterService_ListCertificates_FullMethodName:          {roles: viewers},
		pb.ClusterService_RenewCredentials_FullMethodName:          {roles: viewers},
		pb.ClusterService_ListJoinTokens_FullMethodName:            {roles: viewers},
		pb.ClusterService_CreateJoinToken_FullMethodName:           {roles: operators, audited: true},
		pb.ClusterService_RevokeJoinToken_FullMethodName:           {roles: operators, audited: true},
		pb.ClusterService_WatchOperation_FullMethodName:            {roles: viewers},
		pb.ClusterService_GetLogs_FullMethodName:                   {roles: operators},
		pb.ClusterService_ListAccess_FullMethodName:                {roles: viewers},
		pb.ClusterService_CreateAccess_FullMethodName:              {roles: admins, audited: true},
		pb.ClusterService_RevokeAccess_FullMethodName:              {roles: admins, audited: true},
		pb.ClusterService_IssueKubernetesCredential_FullMethodName: {roles: admins, audited: true},

		pb.WatchService_WatchStatus_FullMethodName: {roles: viewers},

		pb.SurveyService_WatchCluster_FullMethodName: {roles: viewers},
		pb.SurveyService_GetCourse_FullMethodName:    {roles: viewers},
		pb.SurveyService_GetHost_FullMethodName:      {roles: viewers},
		pb.SurveyService_GetDiff_FullMethodName:      {roles: viewers},
		pb.SurveyService_GetLifetimes_FullMethodName: {roles: viewers},

		pb.EtcdService_GetEtcdStatus_FullMethodName:     {roles: viewers},
		pb.EtcdService_DefragmentEtcd_FullMethodName:    {roles: operators, audited: true},
		pb.EtcdService_RebuildEtcdMember_FullMethodName: {roles: operators, audited: true},

		pb.MaintenanceService_DrainNode_FullMethodName:    {roles: operators, audited: true},
		pb.MaintenanceService_UncordonNode_FullMethodName: {roles: operators, audited: true},
		pb.MaintenanceService_RebootNodes_FullMethodName:  {roles: operators, audited: true},

		pb.BackupService_ListBackups_FullMethodName: {roles: viewers},

		pb.RotationService_RotateAll_FullMethodName: {roles: admins, audited: true},

		pb.AdoptionService_Adopt_FullMethodName: {roles: admins, audited: true},

		pb.KubernetesService_GetKubernetesAccess_FullMethodName:       {roles: viewers},
		pb.KubernetesService_SignKubernetesCertificate_FullMethodName: {roles: viewers},
		pb.KubernetesService_ListKubeconfigs_FullMethodName:           {roles: viewers},

		pb.DurableService_GetSuccession_FullMethodName: {roles: candidates, local: true},
		pb.DurableService_Reissue_FullMethodName:       {roles: candidates},

		pb.NodeService_Inspect_FullMethodName:          {roles: candidates},
		pb.NodeService_Enroll_FullMethodName:           {roles: candidates},
		pb.NodeService_Connect_FullMethodName:          {roles: nodes},
		pb.NodeService_SignCertificates_FullMethodName: {roles: nodes},
		pb.NodeService_RenewIdentity_FullMethodName:    {roles: nodes},
		pb.NodeService_SendLogs_FullMethodName:         {roles: nodes},
		pb.NodeService_Leave_FullMethodName:            {roles: nodes},

		pb.CheckService_CheckKubelet_FullMethodName: {roles: nodes},

		pb.StandbyService_AwaitLeadership_FullMethodName: {roles: nodes, local: true},

		pb.PeerService_Probe_FullMethodName:            {roles: controllers, local: true, newcomers: true},
		pb.PeerService_SignAdmin_FullMethodName:        {roles: controllers, local: true},
		pb.PeerService_ShareSealingKeys_FullMethodName: {roles: controllers, local: true},
		pb.PeerService_GetSealingKeys_FullMethodName:   {roles: controllers},

		pb.PeerLogService_ReadLog_FullMethodName: {roles: controllers, local: true},

		pb.PeerAuditService_ReportCalls_FullMethodName: {roles: controllers},

		// A load balancer has no certificate.
		grpc_health_v1.Health_Check_FullMethodName: {
			roles: slices.Concat(viewers, nodes, controllers, candidates), local: true, newcomers: true,
		},
		grpc_reflection_v1.ServerReflection_ServerReflectionInfo_FullMethodName: {roles: viewers, local: true},
	}
}
