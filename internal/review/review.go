// Package review is the one path from an object to its verdict. It finds the rule for the object's
// kind, gathers that rule's facts, and leaves the decision to policy.
//
// The facts come from one of two sources: a cluster, for the webhook and the approver, or files, for the command line.
package review

import (
	"cmp"
	"context"
	"errors"

	authenticationv1 "k8s.io/api/authentication/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/kubejson"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/inject"
	"github.com/trustloom/trustloom/policy/tlsprofile"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Reviewer applies the rules. Its facts come from a cluster, unless ForFiles made it.
type Reviewer struct {
	Settings policy.Settings
	// SignerNames are the signers whose requests are judged.
	SignerNames []string

	// Cache answers at once, and may lag. Live is for writes that are rare or cannot be taken back.
	Cache, Live client.Reader
	Nodes       *kube.NodeSnapshots
	// ControllerAlive reports whether a ConfigMap that is missing has someone to write it.
	ControllerAlive func() bool
	TLSProfiles     func(context.Context) (tlsprofile.Profiles, error)
	// TLSConfigMaps has each namespace's trustloom-tls. If it is nil, that ConfigMap is assumed to exist.
	TLSConfigMaps client.Reader
	// Projections is nil unless pods may get ClusterTrustBundles. TeamConfigMaps then has each trustloom-extra-cas.
	Projections    func(context.Context) (trust.Projections, error)
	TeamConfigMaps client.Reader

	// customSource is nil for a cluster.
	customSource source
}

// source has the steps that differ between a cluster and files.
type source interface {
	review(context.Context, Request) (Verdict, error)
	workloadFacts(ctx context.Context, namespace string) (inject.Facts, error)
	// missingBundles warns of each bundle that the namespace names and that is known not to exist.
	missingBundles(context.Context, metav1.ObjectMeta) policy.Findings
	// tlsProfilesFor returns the profiles to check a namespace against, or nil if its profile is unknown.
	tlsProfilesFor(context.Context, metav1.ObjectMeta) (*tlsprofile.Profiles, error)
	// signerNames returns the served signers to compare a requested one with.
	signerNames(requested string) []string
	// signers returns all Signers, or nil if they are unknown.
	signers(context.Context, client.Reader) (*v1alpha1.SignerList, error)
	// guardedSigners returns the Signers whose change of CA is guarded.
	guardedSigners(context.Context) ([]v1alpha1.Signer, error)
}

// cluster is the source that reads a cluster. Each of its methods is beside the rule that needs it.
type cluster struct{ *Reviewer }

func (r *Reviewer) source() source { return cmp.Or[source](r.customSource, cluster{r}) }

// Request is an object on its way into the cluster.
type Request struct {
	Kind                   schema.GroupKind
	Namespace, SubResource string
	// Object and Old are JSON. Old is the stored object, and nil for a new one. Object is nil for a deletion.
	Object, Old []byte
	// Pod may be set if the caller has already decoded Object as a pod. The review changes it.
	Pod  *inject.Pod
	User authenticationv1.UserInfo
}

// Verdict is what admission answers.
type Verdict struct {
	Findings policy.Findings
	Patch    []byte
	// Reason is the code for the outcome. If it is empty, the code of the first refusal or warning counts.
	Reason string
	// Injected lists the targets that a workload has after the patch.
	Injected string
	// EventOn is the object that should get the findings as Events, if no person will see the response.
	EventOn *corev1.ObjectReference
}

// ErrNoRule is returned for an object that trustloom has nothing to say about.
var ErrNoRule = errors.New("no rule is about this kind")

// The kinds that other packages ask about.
var (
	PodKind                = schema.GroupKind{Kind: "Pod"}
	NamespaceKind          = schema.GroupKind{Kind: "Namespace"}
	ConfigMapKind          = schema.GroupKind{Kind: "ConfigMap"}
	SecretKind             = schema.GroupKind{Kind: "Secret"}
	CSRKind                = schema.GroupKind{Group: certificatesv1.GroupName, Kind: "CertificateSigningRequest"}
	CertificateRequestKind = schema.GroupKind{Group: "cert-manager.io", Kind: "CertificateRequest"}
	SignerKind             = ownKind("Signer")
	daemonSetKind          = schema.GroupKind{Group: "apps", Kind: "DaemonSet"}
)

func ownKind(kind string) schema.GroupKind { return v1alpha1.GroupVersion.WithKind(kind).GroupKind() }

type rule func(*Reviewer, context.Context, Request) (Verdict, error)

var rules = map[schema.GroupKind]rule{
	PodKind:                (*Reviewer).pod,
	daemonSetKind:          (*Reviewer).daemonSet,
	NamespaceKind:          (*Reviewer).namespace,
	ConfigMapKind:          (*Reviewer).configMap,
	SecretKind:             (*Reviewer).secret,
	CSRKind:                (*Reviewer).signingRequest,
	CertificateRequestKind: (*Reviewer).certificateRequest,
	SignerKind:             (*Reviewer).signer,
	ownKind("CSRPolicy"):   (*Reviewer).csrPolicy,
	ownKind("TrustBundle"): (*Reviewer).trustBundle,
	ownKind("TLSProfile"):  (*Reviewer).tlsProfile,

	{Group: "config.openshift.io", Kind: "APIServer"}:                   (*Reviewer).tlsProfile,
	{Group: "machineconfiguration.openshift.io", Kind: "KubeletConfig"}: (*Reviewer).tlsProfile,
	{Group: "operator.openshift.io", Kind: "IngressController"}:         (*Reviewer).tlsProfile,
}

// Review applies the rule for the request's kind. A kind without one may still have a pod template.
// An object that does not fit its kind gives a *kubejson.Error.
func (r *Reviewer) Review(ctx context.Context, request Request) (Verdict, error) {
	return r.source().review(ctx, request)
}

// WorkloadFacts gathers what the rules need to know for any pod of a namespace.
func (r *Reviewer) WorkloadFacts(ctx context.Context, namespace string) (inject.Facts, error) {
	facts, err := r.source().workloadFacts(ctx, namespace)
	facts.RuntimeHandler = func(name string) string {
		// If it cannot be read, the rules go by its name.
		var class nodev1.RuntimeClass
		_ = r.Cache.Get(ctx, client.ObjectKey{Name: name}, &class)
		return class.Handler
	}
	return facts, err
}

func (c cluster) review(ctx context.Context, request Request) (Verdict, error) {
	if request.Object == nil && request.Kind == ownKind("TrustBundle") {
		return c.bundleDeletion(ctx, request)
	}
	if apply, found := rules[request.Kind]; found {
		return apply(c.Reviewer, ctx, request)
	}
	return c.template(ctx, request)
}

// MayHoldPods reports whether Review may answer an object of this kind with a patch.
func MayHoldPods(kind schema.GroupKind) bool {
	return kind == PodKind || kind == daemonSetKind || rules[kind] == nil && kind.Group != v1alpha1.GroupVersion.Group
}

// decodeBoth reads the object under review and the one that it replaces, which is nil on a create.
func decodeBoth[T any](request Request) (object, old *T, err error) {
	if object, err = kubejson.Decode[T](request.Kind.Kind, request.Object); err == nil && request.Old != nil {
		old, err = kubejson.Decode[T](request.Kind.Kind, request.Old)
	}
	return object, old, err
}
