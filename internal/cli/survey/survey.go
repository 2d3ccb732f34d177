// Package survey builds the command line's report on a cluster: how far the CAs have got, and what to do next.
// The verbs status, explain and restart use it. The verdicts on pods come from the package rollout.
package survey

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/cli/holders"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/rollout"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/drift"
	"github.com/trustloom/trustloom/policy/nodes"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Options configure a survey.
type Options struct {
	// Namespace limits the report to one namespace, unless it is empty.
	Namespace string
	// Selectors decide Pod.Selected.
	Selectors []labels.Selector
	// OnPods, unless it is nil, is called after every thousand pods and at the end.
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
	Nodes      Nodes           `json:"nodes"`
	Pods       Pods            `json:"pods"`
	// DaemonSets are those whose template is not what admission would make of it now.
	DaemonSets []rollout.Verdict `json:"daemonSets"`
	Restarts   []rollout.Record  `json:"restarts"`
	Signers    []Signer          `json:"signers"`
	Requests   []Request         `json:"pendingRequests"`
	// NotLookedAt names what the report says nothing about. Forbidden names what it leaves out for lack of permission.
	NotLookedAt []string `json:"notLookedAt"`
	Forbidden   []string `json:"forbidden"`

	// Delivering is true while a change is on its way to namespaces, with nothing to stop it.
	Delivering bool `json:"-"`
	// nextAction is the first problem's next step, and is empty if that is only to wait.
	nextAction string
	survey     *survey
}

// Entry says why a namespace or a node is on a list.
type Entry struct {
	Name    string `json:"name"`
	Message string `json:"message"`
}

// Progress gives on one line what is still awaited.
func (r *Report) Progress() string {
	var messages []string
	for _, problem := range r.Findings.Refusals() {
		messages = append(messages, problem.Message)
	}
	progress := strings.Join(messages, "; ")
	if r.nextAction != "" {
		progress += " (next: " + r.nextAction + ")"
	}
	return progress
}

// survey is one pass over a cluster.
type survey struct {
	Options
	client      client.Client
	scan        *rollout.Scanner
	report      *Report
	signerNames []string
	// controllerReady is true if the controller's Deployment has a ready pod.
	controllerReady bool
	// agentOnlyMerges is true if the node agent runs for the target image alone, and no longer keeps what it has installed.
	agentOnlyMerges bool
	// view is set for a tenant, who may not read the install or the bundles.
	view *trust.View
	// nodes is listed at most once. It stays nil if that is forbidden.
	nodes     *nodes.Snapshot
	nodesRead bool
	// nodeTrusts is the latest list of them by node, and nil until there is one.
	nodeTrusts map[string]*v1alpha1.NodeTrust
	// distrusted is nil unless a bundle distrusts a CA.
	distrusted *distrusted
	// undone holds the workloads whose restart was lately undone.
	undone sets.Set[types.UID]
	// mergeEvents holds the warnings of failed merges by their pod, if the survey is of one namespace.
	mergeEvents map[types.UID][]*corev1.Event
	// budgets holds the PodDisruptionBudgets that have been read, by namespace.
	budgets map[string]*policyv1.PodDisruptionBudgetList
}

func newSurvey(c client.Client, options Options) *survey {
	if options.OnPods == nil {
		options.OnPods = func(int, bool) {}
	}
	report := &Report{
		Findings: policy.Findings{}, Bundles: []Bundle{}, DaemonSets: []rollout.Verdict{}, Restarts: []rollout.Record{}, Signers: []Signer{}, Requests: []Request{},
		Namespaces: Namespaces{Behind: []Entry{}}, Pods: Pods{Counts: map[drift.PodState]int{}, Items: []Pod{}},
		Nodes: Nodes{Behind: []Entry{}, Unknown: []Entry{}}, NotLookedAt: []string{}, Forbidden: []string{},
	}
	s := &survey{
		Options: options, client: c, report: report, undone: sets.New[types.UID](),
		mergeEvents: map[types.UID][]*corev1.Event{}, budgets: map[string]*policyv1.PodDisruptionBudgetList{},
	}
	report.survey = s
	s.scan = &rollout.Scanner{Client: c, Source: s, Namespace: options.Namespace, Interactive: true}
	return s
}

func (s *survey) run(ctx context.Context, steps ...func(context.Context) error) (*Report, error) {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return nil, cli.CouldNotLook(err)
		}
	}
	s.report.OK = !s.report.Findings.Refused()
	return s.report, nil
}

// Gather reads the cluster. It writes nothing: the probe of the webhook is a dry run.
func Gather(ctx context.Context, c client.Client, options Options) (*Report, error) {
	s := newSurvey(c, options)
	return s.run(ctx, s.readInstall, s.readBundles, s.readDeletedBundles, s.readTeamCAs, s.readEvents, s.readRestarts, s.scan.ReadNodeTrusts,
		s.readNodes, s.readDistrust, s.readPods, s.adviseOnDistrust, s.readDaemonSets, s.readSigners, s.readRequests, s.readTLSProfiles)
}

// GatherFacts reads all that the verdict on a pod depends on, and leaves the pods to the caller.
// The report goes on recording what the scanner may not read.
func GatherFacts(ctx context.Context, c client.Client, options Options) (*rollout.Scanner, *Report, error) {
	s := newSurvey(c, options)
	report, err := s.run(ctx, s.readInstall, s.readBundles, s.readEvents, s.scan.ReadNodeTrusts)
	return s.scan, report, err
}

// OpenFinder reads the install, the namespaces, the bundles and the node agents' reports, and judges nothing.
func OpenFinder(ctx context.Context, c client.Client, options Options) (*holders.Finder, *rollout.Scanner, error) {
	s := newSurvey(c, options)
	if _, err := s.run(ctx, s.readInstall, s.scan.ReadNamespaces, s.planNamespaces); err != nil {
		return nil, nil, err
	}
	finder, err := holders.NewFinder(ctx, s.scan)
	if err == nil {
		err = finder.ReadNodeTrusts(ctx)
	}
	return finder, s.scan, err
}

// GatherLeftovers finds what pods and DaemonSets still have from an install that is gone.
func GatherLeftovers(ctx context.Context, c client.Client, options Options) (*Report, error) {
	s := newSurvey(c, options)
	// Without an install, admission gives nothing and tolerates no taint, so the nodes do not matter.
	s.scan.Settings, s.nodesRead = policy.Settings{ExcludeNamespaces: []string{"*"}}, true
	return s.run(ctx, s.scan.ReadNamespaces, s.readPods, s.readDaemonSets)
}

// justWait is the next step for a problem that should pass by itself.
const justWait = ""

// problem adds a finding that needs attention. next says what the user should do.
func (s *survey) problem(code, next, format string, args ...any) {
	if !s.report.Findings.Refused() {
		s.report.nextAction = next
	}
	next = cmp.Or(next, "wait: "+s.command("status --wait"))
	s.report.Findings = append(s.report.Findings, policy.Finding{Severity: policy.Refusal, Reason: code, Message: fmt.Sprintf(format, args...), Hint: next})
}

func (s *survey) warn(code, format string, args ...any) {
	s.report.Findings = append(s.report.Findings, policy.Warnf(code, format, args...))
}

func (s *survey) notLookedAt(what string) { s.report.NotLookedAt = append(s.report.NotLookedAt, what) }

// forbidden records what the user may not look at. Several reads of it can fail, and it is named once.
func (s *survey) forbidden(what string) {
	if !slices.Contains(s.report.Forbidden, what) {
		s.report.Forbidden = append(s.report.Forbidden, what)
		s.warn(reason.NotLookedAt, "not looked at, for lack of permission: %s", what)
	}
}

// IgnoreForbidden lets a person with fewer rights see the rest of the report, and says what it leaves out.
func (s *survey) IgnoreForbidden(err error, kinds string) error {
	if apierrors.IsForbidden(err) {
		s.forbidden(kinds)
		return nil
	} else if err != nil {
		return fmt.Errorf("reading %s: %w", kinds, err)
	}
	return nil
}

// command returns the command line for a verb, limited to the same namespace as this report.
func (s *survey) command(verb string) string {
	if s.Namespace != "" {
		verb += " -n " + s.Namespace
	}
	return "trustloom " + verb
}
