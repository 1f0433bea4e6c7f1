package client

import (
	"context"

	"google.golang.org/protobuf/proto"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Nodes returns every node, by name.
func (c *Client) Nodes(ctx context.Context) ([]*pb.Node, error) {
	return allPages(func(token string) ([]*pb.Node, string, error) {
		page, err := c.ListNodes(ctx, &pb.ListNodesRequest{PageToken: token})
		return page.GetNodes(), page.GetNextPageToken(), err
	})
}

// JoinTokens returns every join token that is not revoked.
func (c *Client) JoinTokens(ctx context.Context) ([]*pb.JoinToken, error) {
	return allPages(func(token string) ([]*pb.JoinToken, string, error) {
		page, err := c.ListJoinTokens(ctx, &pb.ListJoinTokensRequest{PageToken: token})
		return page.GetJoinTokens(), page.GetNextPageToken(), err
	})
}

// AllAccess returns the credentials that have been issued and not revoked.
func (c *Client) AllAccess(ctx context.Context) ([]*pb.Access, error) {
	return allPages(func(token string) ([]*pb.Access, string, error) {
		page, err := c.ListAccess(ctx, &pb.ListAccessRequest{PageToken: token})
		return page.GetAccess(), page.GetNextPageToken(), err
	})
}

// Operations returns those that are kept, oldest first.
func (c *Client) Operations(ctx context.Context) ([]*pb.Operation, error) {
	return allPages(func(token string) ([]*pb.Operation, string, error) {
		page, err := c.ListOperations(ctx, &pb.ListOperationsRequest{PageToken: token})
		return page.GetOperations(), page.GetNextPageToken(), err
	})
}

// History returns the revisions that are kept, oldest first.
func (c *Client) History(ctx context.Context) ([]*pb.Revision, error) {
	return allPages(func(token string) ([]*pb.Revision, string, error) {
		page, err := c.GetHistory(ctx, &pb.GetHistoryRequest{PageToken: token})
		return page.GetRevisions(), page.GetNextPageToken(), err
	})
}

// Audit returns the entries that are kept, oldest first.
func (c *Client) Audit(ctx context.Context) ([]*pb.AuditEntry, error) {
	return allPages(func(token string) ([]*pb.AuditEntry, string, error) {
		page, err := c.GetAudit(ctx, &pb.GetAuditRequest{PageToken: token})
		return page.GetEntries(), page.GetNextPageToken(), err
	})
}

func allPages[T any](list func(token string) ([]T, string, error)) ([]T, error) {
	var all []T
	for token := ""; ; {
		items, next, err := list(token)
		if err != nil {
			return nil, err
		}
		if all, token = append(all, items...), next; token == "" {
			return all, nil
		}
	}
}

// Certificates returns the authorities and the leaves of every node, in one response.
func (c *Client) Certificates(ctx context.Context) (*pb.ListCertificatesResponse, error) {
	all := &pb.ListCertificatesResponse{}
	for {
		page, err := c.ListCertificates(ctx, &pb.ListCertificatesRequest{PageToken: all.GetNextPageToken()})
		if err != nil {
			return nil, err
		}
		proto.Merge(all, page)
		if all.NextPageToken = page.GetNextPageToken(); all.GetNextPageToken() == "" {
			return all, nil
		}
	}
}
