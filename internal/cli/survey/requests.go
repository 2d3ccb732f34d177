package survey

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	cmutil "github.com/cert-manager/cert-manager/pkg/api/util"
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/csr"
)

const (
	// requestPatience is how long a request may be pending before it is a problem. A busy cluster always has some.
	requestPatience = 30 * time.Second
	// joinPatience is for how long a refusal counts when there is no such Node: it is still joining, or has been deleted.
	joinPatience = 10 * time.Minute
	// mostShown bounds the findings of one kind, and the requests whose Events are read.
	mostShown = 5
)

// Request is a request for one of trustloom's signers that has no outcome yet.
type Request struct {
	// Namespace is set for a CertificateRequest of cert-manager, and empty for a CertificateSigningRequest.
	Namespace  string      `json:"namespace,omitempty"`
	Name       string      `json:"name"`
	SignerName string      `json:"signerName"`
	Approved   bool        `json:"approved"`
	Created    metav1.Time `json:"created"`
	// Message says what it waits for, where that is known.
	Message string `json:"message,omitempty"`

	uid types.UID
}

func (s *survey) readRequests(ctx context.Context) error {
	if len(s.signerNames) == 0 {
		return nil
	}
	approved := map[kubeletSigner]time.Time{}
	err := kube.Each(ctx, s.client, &certificatesv1.CertificateSigningRequestList{}, func(signingRequest *certificatesv1.CertificateSigningRequest) error {
		node, byNode := strings.CutPrefix(signingRequest.Spec.Username, "system:node:")
		passed := kube.HasCondition(signingRequest, certificatesv1.CertificateApproved) && !kube.HasCondition(signingRequest, certificatesv1.CertificateFailed)
		if key := (kubeletSigner{node, signingRequest.Spec.SignerName}); byNode && passed && signingRequest.CreationTimestamp.After(approved[key]) {
			approved[key] = signingRequest.CreationTimestamp.Time
		}
		if awaits := kube.Awaits(signingRequest, s.signerNames); awaits != "" {
			s.report.Requests = append(s.report.Requests, Request{
				Name: signingRequest.Name, SignerName: signingRequest.Spec.SignerName, Approved: awaits == kube.AwaitsSigning, Created: signingRequest.CreationTimestamp, uid: signingRequest.UID,
			})
		}
		return nil
	})
	if err != nil {
		return s.IgnoreForbidden(err, "certificate requests")
	}
	return errors.Join(
		s.IgnoreForbidden(s.readKubeletRefusals(ctx, approved), "the nodes' Events"),
		s.IgnoreForbidden(s.readCertManagerRequests(ctx), "the CertificateRequests"),
		s.IgnoreForbidden(s.adviseOnRequests(ctx), "the requests' Events"),
	)
}

// kubeletSigner is one of a kubelet's two certificates. Each is refused or approved by itself.
type kubeletSigner struct{ node, signerName string }

// readKubeletRefusals reads the Events on Nodes, since a request that admission refuses is never stored.
// approved holds the time of the latest approved request for each certificate.
func (s *survey) readKubeletRefusals(ctx context.Context, approved map[kubeletSigner]time.Time) error {
	if s.Namespace != "" || !slices.ContainsFunc([]string{certificatesv1.KubeletServingSignerName, certificatesv1.KubeAPIServerClientKubeletSignerName},
		func(name string) bool { return csr.CoversSigner(s.signerNames, name) }) {
		return nil
	}
	latest := map[kubeletSigner]*corev1.Event{}
	err := kube.Each(ctx, s.client, &corev1.EventList{}, func(event *corev1.Event) error {
		key := kubeletSigner{event.InvolvedObject.Name, event.InvolvedObject.FieldPath}
		if event.Action == kube.RefusalAction && (latest[key] == nil || lastSeen(event).After(lastSeen(latest[key]))) {
			latest[key] = event.DeepCopy()
		}
		return nil
	}, client.InNamespace(metav1.NamespaceDefault), client.MatchingFields{"involvedObject.kind": "Node"})
	if err != nil {
		return err
	}
	refused := 0
	byName := func(a, b kubeletSigner) int {
		return cmp.Or(cmp.Compare(a.node, b.node), cmp.Compare(a.signerName, b.signerName))
	}
	for _, key := range slices.SortedFunc(maps.Keys(latest), byName) {
		// A request's time has whole seconds only.
		name, at := key.node, lastSeen(latest[key]).Truncate(time.Second)
		if !approved[key].Before(at) || !kube.MayBeAName(name) {
			continue
		}
		node, err := kube.FindMetadata(ctx, s.client, "Node", "", name)
		if err != nil {
			return err
		}
		if node.CreationTimestamp.After(at) || node.Name == "" && time.Since(at) > joinPatience {
			continue
		}
		if refused++; refused > mostShown {
			s.problem(reason.RequestDenied, "see kubectl get events --field-selector involvedObject.kind=Node", "the requests of further nodes are refused too")
			break
		}
		s.problem(reason.RequestDenied, "see kubectl describe node "+name, "the kubelet of %s is refused its certificate from %s: %s",
			name, key.signerName, strings.TrimPrefix(latest[key].Message, kube.RefusalPrefix))
	}
	return nil
}

func (s *survey) readCertManagerRequests(ctx context.Context) error {
	if !slices.ContainsFunc(s.signerNames, kube.IsIssuer) {
		return nil
	}
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(cmapi.SchemeGroupVersion.WithKind(cmapi.CertificateRequestKind + "List"))
	denied := 0
	err := kube.Each(ctx, s.client, &list, func(item *unstructured.Unstructured) error {
		// Skip a request that cannot be read, so that it does not fail the whole report.
		stored := &cmapi.CertificateRequest{}
		err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, stored)
		signerName := csr.IssuerSignerName(stored.Namespace, stored.Spec.IssuerRef)
		if err != nil || !csr.CoversSigner(s.signerNames, signerName) {
			return nil //nolint:nilerr // See above.
		}
		request := Request{
			Namespace: stored.Namespace, Name: stored.Name, SignerName: signerName, Created: stored.CreationTimestamp,
			Approved: cmutil.CertificateRequestIsApproved(stored), uid: stored.UID,
		}
		ready := cmutil.GetCertificateRequestCondition(stored, cmapi.CertificateRequestConditionReady)
		end := cmp.Or(cmutil.GetCertificateRequestCondition(stored, cmapi.CertificateRequestConditionDenied),
			cmutil.GetCertificateRequestCondition(stored, cmapi.CertificateRequestConditionInvalidRequest))
		if end == nil && ready != nil && ready.Reason == cmapi.CertificateRequestReasonFailed {
			end = ready
		}
		switch {
		case end != nil:
			// Only warn, since the request is settled and any tenant can cause a denial.
			if denied++; denied <= mostShown {
				s.warn(reason.RequestDenied, "CertificateRequest %s/%s was denied or has failed: %s", request.Namespace, request.Name, kube.Shorten(end.Message, 1000))
			}
		case ready == nil || ready.Status != cmmeta.ConditionTrue:
			if ready != nil && request.Approved {
				request.Message = kube.Shorten(ready.Message, 1000)
			}
			s.report.Requests = append(s.report.Requests, request)
		}
		return nil
	}, client.InNamespace(s.Namespace))
	if meta.IsNoMatchError(err) {
		return nil
	}
	return err
}

func (s *survey) adviseOnRequests(ctx context.Context) (err error) {
	var overdue []*Request
	for i := range s.report.Requests {
		request := &s.report.Requests[i]
		n := s.scan.Namespaces[request.Namespace]
		counts := s.Namespace == request.Namespace || s.Namespace == "" && n != nil && !s.passesOver(request.Namespace)
		if counts && time.Since(request.Created.Time) > requestPatience {
			overdue = append(overdue, request)
		}
	}
	if len(overdue) == 0 {
		return nil
	}
	describe := "see kubectl describe csr " + overdue[0].Name
	if first := overdue[0]; first.Namespace != "" {
		describe = "see kubectl -n " + first.Namespace + " describe certificaterequest " + first.Name
	}
	s.problem(reason.RequestsPending, describe, "%s pending for over %s", cli.Count(len(overdue), "request"), requestPatience)
	for _, request := range overdue[:min(len(overdue), mostShown+1)] {
		if request.Message == "" && err == nil {
			request.Message, err = s.latestWarning(ctx, request)
		}
	}
	return err
}

// latestWarning reads the Event in which the approver says why a request waits.
func (s *survey) latestWarning(ctx context.Context, request *Request) (message string, err error) {
	var latest time.Time
	err = kube.Each(ctx, s.client, &corev1.EventList{}, func(event *corev1.Event) error {
		if event.Type == corev1.EventTypeWarning && lastSeen(event).After(latest) {
			latest, message = lastSeen(event), event.Message
		}
		return nil
	}, client.InNamespace(cmp.Or(request.Namespace, metav1.NamespaceDefault)), client.MatchingFields{"involvedObject.uid": string(request.uid)})
	return message, err
}
