package survey

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Install is the health of the chart's own workloads.
type Install struct {
	Namespace  string      `json:"namespace"`
	Components []Component `json:"components"`
	// Injecting is true if a new pod would get the CAs.
	Injecting bool `json:"injecting"`
}

// Component is one of the chart's Deployments or DaemonSets.
type Component struct {
	Name   string `json:"name"`
	Ready  int32  `json:"ready"`
	Wanted int32  `json:"wanted"`
}

// ErrNotInstalled says that the cluster has no Deployment of the webhook.
var ErrNotInstalled = errors.New("trustloom is not installed in this cluster; install the chart, or pick another cluster with --context")

func (s *survey) readInstall(ctx context.Context) error {
	var (
		deployments appsv1.DeploymentList
		daemonSets  appsv1.DaemonSetList
		ours        = client.MatchingLabels{"app.kubernetes.io/name": "trustloom"}
	)
	err := s.client.List(ctx, &deployments, ours)
	if apierrors.IsForbidden(err) || err == nil && apierrors.IsForbidden(s.client.List(ctx, &v1alpha1.TrustBundleList{}, client.Limit(1))) {
		if s.Namespace == "" {
			return errors.New("you may not look at the whole cluster; name your namespace with -n, or ask for the ClusterRole trustloom-viewer")
		}
		return s.readView(ctx)
	} else if err != nil {
		return fmt.Errorf("looking for the install: %w", err)
	}
	mutating, unread := kube.Find[admissionregistrationv1.MutatingWebhookConfiguration](ctx, s.client, "", install.Registration)
	webhook, err := findWebhook(deployments.Items, mutating)
	if err != nil {
		return err
	}
	report := &s.report.Install
	report.Namespace = webhook.Namespace
	if s.scan.Settings, s.signerNames, err = s.ParseArgs(webhook.Spec.Template.Spec.Containers[0].Args); err != nil {
		return fmt.Errorf("reading the settings of Deployment %s: %s; use the trustloom of the install's version", webhook.Name, err.Error())
	}
	s.scan.Settings.ReleaseNamespace = report.Namespace

	if err := s.client.List(ctx, &daemonSets, ours, client.InNamespace(report.Namespace)); err != nil {
		return fmt.Errorf("looking for the node agent: %w", err)
	}
	ready := map[string]bool{}
	for _, d := range deployments.Items {
		if d.Namespace == report.Namespace {
			ready[d.Name] = d.Status.ReadyReplicas > 0
			s.addComponent(d.Name, d.Status.ReadyReplicas, *d.Spec.Replicas, !ready[d.Name])
		}
	}
	for _, d := range daemonSets.Items {
		s.addComponent(d.Name, d.Status.NumberReady, d.Status.DesiredNumberScheduled, d.Status.NumberReady == 0 && d.Status.DesiredNumberScheduled > 0)
		s.agentOnlyMerges = s.agentOnlyMerges || slices.ContainsFunc(d.Spec.Template.Spec.Containers, onlyMerges)
	}
	if _, found := ready[install.Controller]; !found {
		s.problem(reason.ComponentDown, "run helm upgrade --reuse-values to bring it back", "there is no Deployment %s", install.Controller)
	}
	s.controllerReady = ready[install.Controller]
	if unread != nil {
		err = s.IgnoreForbidden(unread, "the webhook configurations")
	} else {
		err = s.checkRegistrations(ctx, mutating)
	}
	if ready[install.Service] && (mutating != nil || unread != nil) {
		s.probeWebhook(ctx)
	}
	return err
}

func onlyMerges(agent corev1.Container) bool { return slices.Contains(agent.Args, "--merge-only") }

// findWebhook finds the webhook's Deployment. Any tenant can use its name, so the registration decides if there is one.
func findWebhook(deployments []appsv1.Deployment, registration *admissionregistrationv1.MutatingWebhookConfiguration) (*appsv1.Deployment, error) {
	candidates := slices.DeleteFunc(slices.Clone(deployments), func(d appsv1.Deployment) bool { return d.Name != install.Service })
	if registration != nil && len(registration.Webhooks) > 0 && registration.Webhooks[0].ClientConfig.Service != nil {
		candidates = slices.DeleteFunc(candidates, func(d appsv1.Deployment) bool {
			return d.Namespace != registration.Webhooks[0].ClientConfig.Service.Namespace
		})
	}
	switch len(candidates) {
	case 0:
		return nil, ErrNotInstalled
	case 1:
		return &candidates[0], nil
	}
	return nil, fmt.Errorf("several namespaces have a Deployment %s, and a cluster has one install; delete the others", install.Service)
}

func (s *survey) checkRegistrations(ctx context.Context, mutating *admissionregistrationv1.MutatingWebhookConfiguration) error {
	const next = "run helm upgrade --reuse-values to bring it back"
	if mutating == nil {
		s.problem(reason.WebhookNotReached, next, "MutatingWebhookConfiguration %s is gone, so new pods get no CAs", install.Registration)
	}
	validating, err := kube.Find[admissionregistrationv1.ValidatingWebhookConfiguration](ctx, s.client, "", install.Registration)
	if validating == nil && err == nil {
		s.problem(reason.WebhookNotReached, next, "ValidatingWebhookConfiguration %s is gone, so nothing is refused as it is written", install.Registration)
	}
	return s.IgnoreForbidden(err, "the webhook configurations")
}

func (s *survey) addComponent(name string, ready, wanted int32, down bool) {
	report := &s.report.Install
	report.Components = append(report.Components, Component{Name: strings.TrimPrefix(name, "trustloom-"), Ready: ready, Wanted: wanted})
	if down {
		s.problem(reason.ComponentDown, "see kubectl -n "+report.Namespace+" get deployments,pods", "%s has no ready pod", name)
	} else if ready < wanted {
		s.warn(reason.ComponentDegraded, "%s has %d of %d pods ready", name, ready, wanted)
	}
}

func (s *survey) probeWebhook(ctx context.Context) {
	err := kube.ProbeWebhook(ctx, s.client, s.report.Install.Namespace)
	if apierrors.IsForbidden(err) {
		s.forbidden("the way from the API server to the webhook, which takes a dry-run ConfigMap in " + s.report.Install.Namespace)
		err = nil
	}
	if err != nil {
		s.problem(reason.WebhookNotReached, "see kubectl -n "+s.report.Install.Namespace+" logs deployment/"+install.Service, "%v", err)
	}
	s.report.Install.Injecting = err == nil
}
