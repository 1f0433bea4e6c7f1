package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	rehearsalName = "eyewall-check"
	// rehearsalLabel marks its objects. No Node has it, so its pod never runs.
	rehearsalLabel = "eyewall.io/check"
)

// Rehearsal shows that a control plane takes on a workload, with a Deployment whose pod fits no node.
type Rehearsal struct {
	client *conn.Client
	begun  bool
}

// NewRehearsal changes nothing yet. The endpoint's files lie beneath root.
func NewRehearsal(root string, through *pb.Endpoint) (*Rehearsal, error) {
	client, err := conn.New(through.GetUrl(), func() (conn.Credentials, error) { return endpointCredentials(root, through) })
	return &Rehearsal{client: client}, err
}

// rehearsalDeployment meets the strictest Pod Security Standard.
func rehearsalDeployment() *appsv1.Deployment {
	labels := map[string]string{rehearsalLabel: "true"}
	meta := metav1.ObjectMeta{Name: rehearsalName, Namespace: metav1.NamespaceSystem, Labels: labels}
	return &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{
			NodeSelector:                 labels,
			AutomountServiceAccountToken: new(false),
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
			Containers: []corev1.Container{{
				Name: "check", Image: "eyewall.invalid/never-pulled:1", ImagePullPolicy: corev1.PullNever,
				SecurityContext: &corev1.SecurityContext{
					AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				},
			}},
		}},
	}}
}

// Admitted returns nil if the apiserver would accept the Deployment and its pod. It changes nothing.
func (r *Rehearsal) Admitted(ctx context.Context) error {
	deployment := rehearsalDeployment()
	deployment.Name, deployment.GenerateName = "", rehearsalName+"-"
	pod := &corev1.Pod{ObjectMeta: deployment.ObjectMeta, Spec: deployment.Spec.Template.Spec}
	dryRun := func(request *rest.Request) error {
		return request.Namespace(metav1.NamespaceSystem).Param("dryRun", metav1.DryRunAll).MaxRetries(0).Do(ctx).Error()
	}
	if err := dryRun(r.client.Core.Post().Resource("pods").Body(pod)); err != nil {
		return fmt.Errorf("the apiserver no longer accepts a pod: %w", err)
	}
	if err := dryRun(r.client.Apps.Post().Resource("deployments").Body(deployment)); err != nil {
		return fmt.Errorf("the apiserver no longer accepts a Deployment: %w", err)
	}
	return nil
}

// Scheduled creates the Deployment, and returns nil once the controller manager has made its pod and the scheduler has tried that.
func (r *Rehearsal) Scheduled(ctx context.Context) error {
	if !r.begun {
		// What an earlier one left behind would pass for new.
		if err := r.clear(ctx); err != nil {
			return err
		}
		create := r.client.Apps.Post().Namespace(metav1.NamespaceSystem).Resource("deployments").Body(rehearsalDeployment())
		if err := create.Do(ctx).Error(); err != nil {
			return fmt.Errorf("create the Deployment %s: %w", rehearsalName, err)
		}
		r.begun = true
	}
	var pods corev1.PodList
	err := r.client.Core.Get().Namespace(metav1.NamespaceSystem).Resource("pods").Param("labelSelector", rehearsalLabel).Do(ctx).Into(&pods)
	switch {
	case err != nil:
		return fmt.Errorf("list the pods of the Deployment %s: %w", rehearsalName, err)
	case len(pods.Items) == 0:
		return errors.New("the controller manager has made no pod for a new Deployment")
	case !slices.ContainsFunc(pods.Items[0].Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled }):
		return errors.New("the scheduler has not tried to place a new pod")
	}
	return nil
}

// clear deletes each object itself, since the garbage collector may be what a change has broken.
func (r *Rehearsal) clear(ctx context.Context) error {
	for _, request := range []*rest.Request{
		r.client.Apps.Delete().Resource("deployments"), r.client.Apps.Delete().Resource("replicasets"), r.client.Core.Delete().Resource("pods"),
	} {
		err := request.Namespace(metav1.NamespaceSystem).Param("labelSelector", rehearsalLabel).Do(ctx).Error()
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("delete the objects of %s: %w", rehearsalName, err)
		}
	}
	return nil
}

// Close deletes what Scheduled made. If it cannot, the next rehearsal does.
func (r *Rehearsal) Close(ctx context.Context) {
	if r.begun {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), electionCall)
		defer cancel()
		_ = r.clear(ctx)
	}
	r.client.Close()
}
