package client

import (
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Etcd returns the calls that look after etcd.
func (c *Client) Etcd() pb.EtcdServiceClient { return pb.NewEtcdServiceClient(caller{c.conn, c}) }

// Maintenance returns the calls that drain and reboot hosts.
func (c *Client) Maintenance() pb.MaintenanceServiceClient {
	return pb.NewMaintenanceServiceClient(caller{c.conn, c})
}

// Backups returns the calls that tell of scheduled backups.
func (c *Client) Backups() pb.BackupServiceClient {
	return pb.NewBackupServiceClient(caller{c.conn, c})
}

// Kubernetes returns the calls that let people into Kubernetes under their own names.
func (c *Client) Kubernetes() pb.KubernetesServiceClient {
	return pb.NewKubernetesServiceClient(caller{c.conn, c})
}

// Survey returns the calls for programs that show a cluster.
func (c *Client) Survey() pb.SurveyServiceClient { return pb.NewSurveyServiceClient(caller{c.conn, c}) }

// Adoption returns the call that takes over a cluster which another tool made.
func (c *Client) Adoption() pb.AdoptionServiceClient {
	return pb.NewAdoptionServiceClient(caller{c.conn, c})
}
