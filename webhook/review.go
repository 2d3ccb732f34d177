package webhook

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/review"
	"github.com/trustloom/trustloom/policy"
)

const (
	// reviewTimeout is below the three seconds after which the API server gives up on a review.
	reviewTimeout = 2500 * time.Millisecond
	// maxWarnings keeps the total small. Past 4 KiB, the API server truncates every warning.
	maxWarnings                    = 10
	longestWarning, longestRefusal = 1 << 10, 16 << 10
)

// endpoint serves one route: it decodes the review, gets the verdict and writes the response.
type endpoint struct {
	route
	bodies      *bodyReader
	instruments *instruments
}

func (e *endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	started := time.Now()
	// The server cancels its requests when it stops, but those in flight must get their answer.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), reviewTimeout)
	defer cancel()
	failure := e.bodies.with(ctx, w, r, func(body []byte) *httpError {
		request, err := decodeReview(e.path, body)
		if err != nil {
			return &httpError{http.StatusBadRequest, err}
		}
		describeSpan(ctx, request)
		verdict, err := e.answer(ctx, request)
		if err != nil {
			log.Log.Error(err, "no verdict", "route", e.path, "namespace", request.Namespace, "name", request.Name)
			return &httpError{http.StatusInternalServerError, err}
		}
		answer, err := json.Marshal(respond(request, verdict))
		if err != nil {
			return &httpError{http.StatusInternalServerError, err}
		}
		w.Header().Set("Content-Type", "application/json")
		// Setting the length avoids chunked encoding.
		w.Header().Set("Content-Length", strconv.Itoa(len(answer)))
		// A failed write means that the caller has gone, so there is nobody to tell.
		_, _ = w.Write(answer)
		outcome, code := metricLabels(verdict)
		e.instruments.record(ctx, e.path, outcome, code, started)
		return nil
	})
	if failure != nil {
		http.Error(w, "trustloom: "+failure.Error(), failure.status)
		e.instruments.record(ctx, e.path, "error", fmt.Sprint("HTTP", failure.status), started)
	}
}

func respond(request *admissionRequest, verdict review.Verdict) admissionv1.AdmissionReview {
	response := &admissionv1.AdmissionResponse{UID: request.UID, Allowed: !verdict.Findings.Refused()}
	for _, finding := range verdict.Findings {
		if finding.Severity == policy.Warning {
			response.Warnings = append(response.Warnings, kube.Shorten("trustloom: "+finding.String(), longestWarning))
		}
	}
	if extra := len(response.Warnings) - maxWarnings; extra > 0 {
		response.Warnings = append(response.Warnings[:maxWarnings], fmt.Sprintf("trustloom: and %d more, which trustloom check lists", extra))
	}
	if !response.Allowed {
		response.Result = &metav1.Status{Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: kube.Shorten(verdict.Findings.Refusals().String(), longestRefusal)}
	} else if verdict.Patch != nil {
		response.Patch, response.PatchType = verdict.Patch, new(admissionv1.PatchTypeJSONPatch)
	}
	return admissionv1.AdmissionReview{TypeMeta: reviewType, Response: response}
}

func metricLabels(verdict review.Verdict) (outcome, code string) {
	if verdict.Findings.Refused() {
		return "refused", verdict.Findings.Refusals()[0].Reason
	}
	if code = verdict.Reason; code == "" && len(verdict.Findings) > 0 {
		code = verdict.Findings[0].Reason
	}
	if verdict.Patch != nil {
		return "patched", cmp.Or(code, reason.None)
	}
	return "allowed", cmp.Or(code, reason.None)
}
