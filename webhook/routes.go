package webhook

import (
	"context"
	"net/http"

	"github.com/gorilla/mux"
	"go.opentelemetry.io/contrib/instrumentation/github.com/gorilla/mux/otelmux"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric/noop"
	"k8s.io/client-go/tools/events"

	"github.com/trustloom/trustloom/internal/review"
)

// route ties a path of the chart's registrations to what answers it.
type route struct {
	path   string
	answer answerer
}

const (
	podsPath = "/mutate/pods"
	// signingCertsPath is the one route on which a tenant's small object, such as a PKCS#12 file, can take much CPU.
	signingCertsPath = "/validate/signing-certs"
)

// routes has a path for each registration, so that each has its own metrics. The object's kind chooses the rule.
func routes(reviewer *review.Reviewer, recorder events.EventRecorder) []route {
	byKind := reviewByKind(reviewer, recorder)
	return []route{
		{podsPath, admitOnError(byKind)},
		{"/mutate/daemonsets", admitOnError(byKind)},
		{"/mutate/forged-records", refuseForgery},
		{"/mutate/probe", answerProbe(reviewer)},
		{"/validate/namespaces", byKind},
		{"/validate/trustbundles", byKind},
		{"/validate/tlsprofiles", byKind},
		{"/validate/csrs", byKind},
		{"/validate/certificaterequests", byKind},
		{"/validate/csrpolicies", byKind},
		{"/validate/signers", byKind},
		{signingCertsPath, byKind},
	}
}

func newRouter(routes []route) (http.Handler, error) {
	instruments, err := newInstruments()
	if err != nil {
		return nil, err
	}
	bodies := newBodyReader()
	router := mux.NewRouter()
	if tracing() {
		// otelmux would label its metrics with the Host header, which callers choose.
		router.Use(otelmux.Middleware("trustloom-webhook", otelmux.WithMeterProvider(noop.NewMeterProvider())))
	}
	for _, r := range routes {
		router.Handle(r.path, &endpoint{route: r, bodies: bodies, instruments: instruments}).Methods(http.MethodPost)
	}
	return router, nil
}

// tracing reports whether spans are exported. If not, the middleware would only cost time.
func tracing() bool {
	// A span that is never ended is never sent.
	_, span := otel.Tracer("").Start(context.Background(), "")
	return span.SpanContext().IsValid()
}
