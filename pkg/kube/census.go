package kube

import (
	"context"
	"encoding/json"
	"errors"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/version"

	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
)

// Nodes lists every Node.
func (c *Client) Nodes(ctx context.Context) ([]corev1.Node, error) {
	var list corev1.NodeList
	if err := c.conn.Core.Get().Resource("nodes").MaxRetries(0).Do(ctx).Into(&list); err != nil {
		return nil, errors.New(conn.Bounded(err.Error()))
	}
	return list.Items, nil
}

// Version returns that of the apiserver, such as v1.34.3.
func (c *Client) Version(ctx context.Context) (string, error) {
	body, err := c.conn.Core.Get().AbsPath("/version").SetHeader("Accept", "application/json").MaxRetries(0).DoRaw(ctx)
	if err != nil {
		return "", errors.New(conn.Bounded(err.Error()))
	}
	var info version.Info
	err = json.Unmarshal(body, &info)
	return info.GitVersion, err
}

// EndpointSlices lists those of every Service.
func (c *Client) EndpointSlices(ctx context.Context) ([]discoveryv1.EndpointSlice, error) {
	body, err := c.conn.Core.Get().AbsPath("/apis/discovery.k8s.io/v1/endpointslices").SetHeader("Accept", "application/json").
		MaxRetries(0).DoRaw(ctx)
	if err != nil {
		return nil, errors.New(conn.Bounded(err.Error()))
	}
	var list discoveryv1.EndpointSliceList
	err = json.Unmarshal(body, &list)
	return list.Items, err
}
