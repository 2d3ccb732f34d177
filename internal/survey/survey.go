// Package survey finds out how far trust has got in a cluster, and what is to be done next.
// The verbs status, explain and restart go by it, and so do the controller's restarts.
package survey

import (
	"context"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/drift"
	"github.com/trustloom/trustloom/policy/nodes"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Options configure a survey from outside the cluster.
type Options struct {
	// Namespace limits the report to one namespace, unless it is empty.
	Namespace string
	// Selector decides Pod.Selected. Nil selects every pod.
	Selector labels.Selector
	// OnPods, unless it is nil, is told of every thousand pods that have been read, and of the end.
	OnPods func(read int, done bool)
	// ParseArgs reads the settings and the signer names from the arguments of the install's webhook.
	ParseArgs func(args []string) (settings policy.Settings, signerNames []string, err error)
}

// Report is the state of a cluster. Its JSON is what status -o json prints, so fields may only be added.
type Report struct {
	// OK is true if nothing needs attention.
	OK bool `json:"ok"`
	// Findings are in the order in which to deal with them. Errors need attention, and warnings do not.
	Findings   policy.Findings `json:"findings"`
	Install    Install         `json:"install"`
	Bundles    []Bundle        `json:"bundles"`
	Namespaces Namespaces      `json:"namespaces"`
	Pods       Pods            `json:"pods"`
	// DaemonSets are those whose template is not what admission would make of it now.
	DaemonSets []Judged  `json:"daemonSets"`
	Restarts   []Restart `json:"restarts"`
	Signers    []Signer  `json:"signers"`
	Requests   []Request `json:"pendingRequests"`

	// Delivering is true while a change is on its way to namespaces, with nothing to stop it.
	Delivering bool `json:"-"`
}

// Progress gives on one line what is still awaited.
func (r *Report) Progress() string {
	problems := r.Findings.Refusals()
	var messages []string
	for _, problem := range problems {
		messages = append(messages, problem.Message)
	}
	progress := strings.Join(messages, "; ")
	if len(problems) > 0 && !strings.HasPrefix(problems[0].Hint, "wait") {
		progress += " (next: " + problems[0].Hint + ")"
	}
	return progress
}

// survey is one pass over a cluster.
type survey struct {
	Options
	client      client.Client
	now         time.Time
	report      *Report
	settings    policy.Settings
	signerNames []string
	// controllerReady is true if the controller's Deployment has a ready pod.
	controllerReady bool
	// inController is true for the controller's own survey, which has fewer rights and must not wait.
	inController bool
	bundles      []v1alpha1.TrustBundle
	places       map[string]*place
	// served is nil where ClusterTrustBundles are not.
	served      *kube.ClusterTrustBundles
	projections trust.Projections
	// agents is nil if the NodeTrusts may not be read.
	agents map[string]*v1alpha1.NodeTrust
	// nodes is read only once something asks for tolerations, and stays nil if that is forbidden.
	nodes           *nodes.Snapshot
	nodesRead       bool
	ownersForbidden bool
	lastOwner       struct {
		uid    types.UID
		object []byte
	}
}

func newSurvey(c client.Client, options Options) *survey {
	if options.Selector == nil {
		options.Selector = labels.Everything()
	}
	report := &Report{
		Findings: policy.Findings{}, Bundles: []Bundle{}, DaemonSets: []Judged{}, Restarts: []Restart{}, Signers: []Signer{}, Requests: []Request{},
		Namespaces: Namespaces{Behind: []Namespace{}}, Pods: Pods{Counts: map[drift.PodState]int{}, Items: []Pod{}},
	}
	return &survey{Options: options, client: c, now: time.Now(), report: report, places: map[string]*place{}}
}

func (s *survey) run(ctx context.Context, steps ...func(context.Context) error) (*Report, error) {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	s.report.OK = !s.report.Findings.Refused()
	return s.report, nil
}

// Gather reads the cluster. It writes nothing: the probe of the webhook is a dry run.
func Gather(ctx context.Context, c client.Client, options Options) (*Report, error) {
	s := newSurvey(c, options)
	return s.run(ctx, s.readInstall, s.readBundles, s.readDeletedBundles, s.readRestarts, s.readAgents, s.readPods, s.readDaemonSets, s.readSigners, s.readRequests)
}

// GatherInController reads one namespace's pods and DaemonSets, for a caller that is part of the install.
func GatherInController(ctx context.Context, c client.Client, namespace string, settings policy.Settings, nodes *nodes.Snapshot) (*Report, error) {
	s := newSurvey(c, Options{Namespace: namespace})
	s.settings, s.nodes, s.nodesRead, s.inController = settings, nodes, true, true
	return s.run(ctx, s.readBundles, s.readAgents, s.readPods, s.readDaemonSets)
}

// GatherLeftovers finds what pods and DaemonSets still have from an install that is gone.
func GatherLeftovers(ctx context.Context, c client.Client, options Options) (*Report, error) {
	s := newSurvey(c, options)
	s.settings, s.nodesRead = policy.Settings{ExcludeNamespaces: []string{"*"}}, true
	return s.run(ctx, s.readBarePlaces, s.readPods, s.readDaemonSets)
}

func (s *survey) problem(reason, next, format string, args ...any) {
	s.report.Findings = append(s.report.Findings, policy.Finding{Severity: policy.Refusal, Reason: reason, Message: fmt.Sprintf(format, args...), Hint: next})
}

func (s *survey) warn(reason, format string, args ...any) {
	s.report.Findings = append(s.report.Findings, policy.Finding{Severity: policy.Warning, Reason: reason, Message: fmt.Sprintf(format, args...)})
}

// warnIfForbidden lets a person with fewer rights see the rest of the report, and says what it leaves out.
func (s *survey) warnIfForbidden(err error, kinds string) error {
	if apierrors.IsForbidden(err) {
		s.warn(reason.NotLookedAt, "%s were not looked at, since you may not read them", kinds)
		return nil
	} else if err != nil {
		return fmt.Errorf("reading %s: %w", kinds, err)
	}
	return nil
}

// command spells a verb for the same namespaces as this report.
func (s *survey) command(verb string) string {
	if s.Namespace != "" {
		verb += " -n " + s.Namespace
	}
	return "trustloom " + verb
}
