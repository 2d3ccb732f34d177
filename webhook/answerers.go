package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/kubejson"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/review"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// answerer gives the verdict on a review. An error leaves the outcome to the registration's failurePolicy.
type answerer func(ctx context.Context, request *admissionRequest) (review.Verdict, error)

func reviewByKind(reviewer *review.Reviewer, recorder events.EventRecorder) answerer {
	limits := newEventLimits()
	return func(ctx context.Context, request *admissionRequest) (review.Verdict, error) {
		verdict, err := reviewer.Review(ctx, review.Request{
			Kind:      schema.GroupKind{Group: request.Kind.Group, Kind: request.Kind.Kind},
			Namespace: request.Namespace, SubResource: request.SubResource,
			Object: request.Object.Raw, Pod: request.pod, Old: request.OldObject.Raw, User: request.UserInfo,
		})
		if errors.Is(err, review.ErrNoRule) {
			return review.Verdict{}, nil
		}
		switch {
		case err != nil || verdict.EventOn == nil || ptr.Deref(request.DryRun, false) || !limits.allow(request.Namespace):
		case request.Kind.Kind == review.PodKind.Kind:
			kube.Warn(recorder, verdict.EventOn, verdict.Findings[0].Reason, "AdmitPod", verdict.Findings.String())
		default:
			kube.RecordWarnings(recorder, verdict.EventOn, "Judge", verdict.Findings)
			kube.RecordRefusals(recorder, verdict.EventOn, verdict.Findings)
		}
		return verdict, err
	}
}

// admitOnError admits the object unchanged, with a warning, if a rule fails or panics. That holds under any failurePolicy.
func admitOnError(answer answerer) answerer {
	return func(ctx context.Context, request *admissionRequest) (verdict review.Verdict, err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("panic: %v", cause)
			}
			if err != nil {
				unchanged := policy.Finding{Severity: policy.Warning, Reason: reason.Error, Message: "left as it is: " + err.Error()}
				if bad, ok := errors.AsType[*kubejson.Error](err); ok && bad.TooLarge {
					unchanged.Reason = reason.TooLarge
				} else {
					log.Log.Error(err, "admitted unchanged", "kind", request.Kind.Kind, "namespace", request.Namespace, "name", request.Name)
				}
				verdict, err = review.Verdict{Findings: policy.Findings{unchanged}}, nil
			}
		}()
		return answer(ctx, request)
	}
}

// refuseForgery refuses every request. The API server calls it only if the controller's account changes a DaemonSet's
// record of additions, or the parts that it lists. A forged record would make admission remove the owner's variables.
func refuseForgery(context.Context, *admissionRequest) (review.Verdict, error) {
	return review.Verdict{Findings: policy.Findings{{
		Severity: policy.Refusal, Reason: reason.ForgedRecord, Message: "only admission may write " + v1alpha1.AnnotationAdded + ", or the parts of a template that it records",
	}}}, nil
}

// answerProbe labels the dry-run ConfigMap of kube.ProbeWebhook, which proves that the API server reaches this webhook.
// If the probe asks for it, it also gives the namespace's view of the install.
// The API server passes that question on only from someone who may write ConfigMaps there.
func answerProbe(reviewer *review.Reviewer) answerer {
	return func(ctx context.Context, request *admissionRequest) (review.Verdict, error) {
		if !ptr.Deref(request.DryRun, false) {
			return review.Verdict{}, nil
		}
		pointer := "/metadata/labels/" + strings.ReplaceAll(install.LabelProbe, "/", "~1")
		patch := fmt.Sprintf(`{"op":"add","path":%q,"value":%q}`, pointer, install.ProbeAnswered)
		probe, err := kubejson.Decode[metav1.PartialObjectMetadata]("ConfigMap", request.Object.Raw)
		if err == nil && probe.Labels[install.LabelProbe] == trust.AskForView {
			view, viewErr := reviewer.View(ctx, request.Namespace)
			text, textErr := json.Marshal(view)
			data, dataErr := json.Marshal(map[string]string{trust.ViewKey: string(text)})
			if err := errors.Join(viewErr, textErr, dataErr); err != nil {
				return review.Verdict{}, err
			}
			patch += `,{"op":"add","path":"/data","value":` + string(data) + `}`
		}
		return review.Verdict{Patch: []byte("[" + patch + "]")}, nil
	}
}
