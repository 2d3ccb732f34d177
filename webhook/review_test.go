package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/trustloom/trustloom/internal/review"
	"github.com/trustloom/trustloom/policy"
)

const emptyReview = `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "7"}}`

func post(ctx context.Context, t *testing.T, answer answerer, body io.Reader) *httptest.ResponseRecorder {
	t.Helper()
	router, err := newRouter([]route{{"/test", answer}})
	if err != nil {
		t.Fatal(err)
	}
	recorder := httptest.NewRecorder()
	router.ServeHTTP(recorder, httptest.NewRequestWithContext(ctx, http.MethodPost, "/test", body))
	return recorder
}

func answerOf(t *testing.T, answer answerer) *admissionv1.AdmissionResponse {
	t.Helper()
	// The context is cancelled, as the server's are when it stops.
	stopped, stop := context.WithCancel(t.Context())
	stop()
	var got admissionv1.AdmissionReview
	body := post(stopped, t, answer, strings.NewReader(emptyReview)).Body
	if err := json.Unmarshal(body.Bytes(), &got); err != nil || got.Response.UID != "7" {
		t.Fatalf("the answer is %s", body)
	}
	return got.Response
}

func says(result review.Verdict) answerer {
	return func(ctx context.Context, _ *admissionRequest) (review.Verdict, error) {
		return result, ctx.Err()
	}
}

func TestWhatIsNoReviewGetsAClearRefusal(t *testing.T) {
	padded := func(size int) string { return emptyReview + strings.Repeat(" ", size-len(emptyReview)) }
	for name, test := range map[string]struct {
		body   io.Reader
		status int
		text   string
	}{
		"empty":                   {strings.NewReader(""), 400, "not the JSON of an AdmissionReview"},
		"cut short":               {strings.NewReader(emptyReview[:40]), 400, "not the JSON"},
		"nested without end":      {strings.NewReader(strings.Repeat("[", 1<<20)), 400, "not the JSON"},
		"no request":              {strings.NewReader(`{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}`), 400, "with a request"},
		"another version":         {strings.NewReader(strings.Replace(emptyReview, "v1", "v1beta1", 1)), 400, "admission.k8s.io/v1"},
		"just fits":               {strings.NewReader(padded(maxBody)), 200, `"allowed":true`},
		"too large":               {strings.NewReader(padded(maxBody + 1)), 413, "over 7 MiB"},
		"too large, with no size": {io.MultiReader(strings.NewReader(padded(maxBody + 1))), 413, "over 7 MiB"},
	} {
		got := post(t.Context(), t, says(review.Verdict{}), test.body)
		if got.Code != test.status || !strings.Contains(got.Body.String(), test.text) {
			t.Errorf("%s: %d %s", name, got.Code, got.Body)
		}
	}
}

func TestFindingsBecomeTheAnswer(t *testing.T) {
	warning := policy.Finding{Severity: policy.Warning, Message: "odd", Hint: "look"}
	refused := answerOf(t, says(review.Verdict{Patch: []byte("[]"), Findings: policy.Findings{warning, {Severity: policy.Refusal, Message: "bad", Hint: "mend"}}}))
	if refused.Allowed || refused.Patch != nil || refused.Result.Message != "bad; mend" || !slices.Equal(refused.Warnings, []string{"trustloom: odd; look"}) {
		t.Errorf("refused: %+v", refused)
	}
	allowed := answerOf(t, says(review.Verdict{Patch: []byte("[]"), Findings: slices.Repeat(policy.Findings{warning}, 13)}))
	if !allowed.Allowed || string(allowed.Patch) != "[]" || !strings.Contains(allowed.Warnings[maxWarnings], "and 3 more") {
		t.Errorf("allowed: %+v", allowed)
	}
}

func TestAVerdictIsCountedUnderItsGravestReason(t *testing.T) {
	odd, bad := policy.Finding{Severity: policy.Warning, Reason: "Odd"}, policy.Finding{Severity: policy.Refusal, Reason: "Bad"}
	for want, verdict := range map[string]review.Verdict{
		"allowed None": {},
		"patched None": {Patch: []byte("[]")},
		"allowed Odd":  {Findings: policy.Findings{odd}},
		"patched Own":  {Patch: []byte("[]"), Reason: "Own", Findings: policy.Findings{odd}},
		"refused Bad":  {Reason: "Own", Findings: policy.Findings{odd, bad}},
	} {
		if outcome, code := metricLabels(verdict); outcome+" "+code != want {
			t.Errorf("got %s %s, want %s", outcome, code, want)
		}
	}
}

func TestAFailingRuleNeverRefusesAWorkload(t *testing.T) {
	fails := func(context.Context, *admissionRequest) (review.Verdict, error) {
		return review.Verdict{}, errors.New("broken")
	}
	panics := func(context.Context, *admissionRequest) (review.Verdict, error) { panic("broken") }
	for _, broken := range []answerer{fails, panics} {
		if answer := answerOf(t, admitOnError(broken)); !answer.Allowed || !strings.Contains(answer.Warnings[0], "broken") {
			t.Errorf("%+v", answer)
		}
		verdict, _ := admitOnError(broken)(t.Context(), &admissionRequest{})
		if outcome, code := metricLabels(verdict); outcome != "allowed" || code != "Error" {
			t.Errorf("it is counted as %s, %s", outcome, code)
		}
	}
	if got := post(t.Context(), t, fails, strings.NewReader(emptyReview)); got.Code != http.StatusInternalServerError {
		t.Errorf("a guard that fails gives %d, not an error for failurePolicy to decide", got.Code)
	}
}
