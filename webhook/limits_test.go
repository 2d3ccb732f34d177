package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/go-json-experiment/json/jsontext"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/review"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func TestOneNamespaceLeavesTurnsForTheOthers(t *testing.T) {
	for _, size := range []int64{100, 240 << 10, 3 << 20, -1} {
		synctest.Test(t, func(t *testing.T) {
			all, finish := newLimiter(), make(chan struct{})
			ctx, cancel := context.WithTimeout(t.Context(), reviewTimeout)
			defer cancel()
			var flood sync.WaitGroup
			var running, turnedAway atomic.Int32
			for range 200 {
				flood.Go(func() {
					if all.with(ctx, "tenant", size, false, func() *httpError { running.Add(1); <-finish; return nil }) == errBusy {
						turnedAway.Add(1)
					}
				})
			}
			synctest.Wait()
			if failure := all.with(ctx, "other", size, false, func() *httpError { return nil }); failure != nil {
				t.Errorf("size %d: another namespace got %v", size, failure)
			}
			<-ctx.Done()
			synctest.Wait()
			if running.Load() > 64 || running.Load()+turnedAway.Load() != 200 {
				t.Errorf("size %d: at the deadline %d run, and %d were turned away", size, running.Load(), turnedAway.Load())
			}
			close(finish)
			if flood.Wait(); len(all.shares) > 0 {
				t.Errorf("%d namespaces are remembered", len(all.shares))
			}
		})
	}
}

func TestANamespacesSigningCertificatesAreJudgedOneAtATime(t *testing.T) {
	for path, want := range map[string]int32{signingCertsPath: 1, "/mutate/pods": 10} {
		synctest.Test(t, func(t *testing.T) {
			bodies, finish := newBodyReader(), make(chan struct{})
			defer close(finish)
			var running atomic.Int32
			for range 10 {
				request := httptest.NewRequest(http.MethodPost, path, strings.NewReader(emptyReview))
				go func() {
					_ = bodies.with(t.Context(), httptest.NewRecorder(), request, func([]byte) *httpError { running.Add(1); <-finish; return nil })
				}()
			}
			if synctest.Wait(); running.Load() != want {
				t.Errorf("%s: %d run at once", path, running.Load())
			}
		})
	}
}

func TestANameCannotPoseAsTheNamespace(t *testing.T) {
	for name, want := range map[string]string{"web": "shop", `","namespace":"bank`: "shop", strings.Repeat("x", 1<<20): "?"} {
		body, _ := json.Marshal(admissionv1.AdmissionReview{Request: &admissionv1.AdmissionRequest{Name: name, Namespace: "shop"}})
		if got := namespaceIn(body[:min(len(body), headSize)]); got != want {
			t.Errorf("%.30s: got %q, want %q", name, got, want)
		}
	}
}

func TestEventsAreLimitedForANamespaceAndForAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits := newEventLimits()
		count := func(namespace func(int) string) (allowed int) {
			for i := range 5000 {
				if limits.allow(namespace(i)) {
					allowed++
				}
			}
			return allowed
		}
		if one, many := count(func(int) string { return "tenant" }), count(strconv.Itoa); one != 50 || many != 450 {
			t.Errorf("one namespace got %d Events, and then all others %d", one, many)
		}
	})
}

func TestAForgedRecordIsRefused(t *testing.T) {
	if verdict, _ := refuseForgery(t.Context(), nil); !verdict.Findings.Refused() || verdict.Findings[0].Reason != reason.ForgedRecord {
		t.Errorf("got %+v", verdict)
	}
}

// FuzzReview sends any body to the route for pods, with the real rules behind it. A patch that does
// not apply would have the API server refuse the pod.
func FuzzReview(f *testing.F) {
	for _, kind := range []string{`{"kind":"Pod"},"subResource":"ephemeralcontainers"`, `{"group":"apps","kind":"DaemonSet"}`} {
		const pod = `{"metadata":{"annotations":{"trustloom.dev/injected":"env"},"ownerReferences":[{"controller":true}]},"spec":{"hostPID":true,` +
			`"volumes":[{"name":"trustloom-ca","configMap":{"name":"trustloom-ca"}}],"ephemeralContainers":[{"name":"e"}],"containers":[{"name":"a",` +
			`"stdin":true,"env":[{"name":"JAVA_TOOL_OPTIONS","value":"x"}],"volumeMounts":[{"name":"trustloom-ca","mountPath":"/etc/trustloom"}]}]}}`
		for _, object := range []string{pod, `{"spec":{"template":` + pod + `}}`} {
			for _, old := range []string{"null", `{"spec":{"template":{}}}`} {
				f.Add(fmt.Sprintf(`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"kind":%s,"namespace":"shop",`+
					`"userInfo":{"groups":["a"]},"dryRun":true,"object":%s,"oldObject":%s}}`, kind, object, old))
			}
		}
	}
	cluster := review.NewSnapshot()
	cluster.Add(review.NamespaceKind, client.ObjectKey{Name: "shop"}, []byte(`{"metadata": {"name": "shop", "annotations": {"trustloom.dev/targets": "env,system,java"}}}`))
	cluster.Add(review.ConfigMapKind, client.ObjectKey{Namespace: "shop", Name: v1alpha1.ConfigMapName}, deliveredConfigMap)
	reviewer := &review.Reviewer{Settings: policy.DefaultSettings(), Cache: cluster, Live: cluster, Nodes: kube.FixedNodes(nil), ControllerAlive: func() bool { return false }}
	answer := reviewByKind(reviewer, &events.FakeRecorder{})
	f.Fuzz(func(t *testing.T, body string) {
		namespaceIn([]byte(body))
		request, err := decodeReview(podsPath, []byte(body))
		if err != nil {
			return
		}
		verdict, err := answer(t.Context(), request)
		// An API server writes each key once.
		if err != nil || verdict.Patch == nil || !jsontext.Value(request.Object.Raw).IsValid() {
			return
		}
		patch, err := jsonpatch.DecodePatch(verdict.Patch)
		if err == nil {
			_, err = patch.Apply(request.Object.Raw)
		}
		if err != nil && !bytes.Contains(request.Object.Raw, []byte("null")) {
			t.Fatalf("the patch %s does not apply: %v", verdict.Patch, err)
		}
	})
}

var deliveredConfigMap = fmt.Appendf(nil, `{"metadata": {"annotations": {%q: "r1", %q: "true", %q: "true"}}}`,
	v1alpha1.AnnotationRevision, install.AnnotationJavaStore, install.AnnotationHashedNames)
