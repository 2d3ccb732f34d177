package webhook

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/trustloom/trustloom/internal/telemetry"
)

type instruments struct {
	admissions metric.Int64Counter
	duration   metric.Float64Histogram
	// attributes caches a seriesAttributes for each series, since building one takes longer than recording with it.
	attributes sync.Map
}

type series struct{ route, outcome, reason string }

type seriesAttributes struct{ admissions, duration metric.MeasurementOption }

func (s series) labels() []attribute.KeyValue {
	return []attribute.KeyValue{attribute.String("route", s.route), attribute.String("outcome", s.outcome), attribute.String("reason", s.reason)}
}

func newInstruments() (*instruments, error) {
	admissions, counterErr := telemetry.Meter().Int64Counter("trustloom.admissions",
		metric.WithDescription("Admission reviews by route, outcome and reason."))
	duration, histogramErr := telemetry.Meter().Float64Histogram("trustloom.admission.duration",
		metric.WithDescription("Time to answer an admission review."), metric.WithUnit("s"),
		metric.WithExplicitBucketBoundaries(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 3))
	return &instruments{admissions: admissions, duration: duration}, errors.Join(counterErr, histogramErr)
}

func (i *instruments) record(ctx context.Context, path, outcome, reason string, started time.Time) {
	key := series{path, outcome, reason}
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		// otelmux goes by the outer mux's pattern, which is "/" for every route.
		span.SetName("POST " + path)
		span.SetAttributes(append(key.labels(), attribute.String("http.route", path))...)
	}
	cached, found := i.attributes.Load(key)
	if !found {
		cached = seriesAttributes{metric.WithAttributes(key.labels()...), metric.WithAttributes(attribute.String("route", path))}
		i.attributes.Store(key, cached)
	}
	i.admissions.Add(ctx, 1, cached.(seriesAttributes).admissions)
	i.duration.Record(ctx, time.Since(started).Seconds(), cached.(seriesAttributes).duration)
}

// describeSpan adds the object under review to the span. These attributes have too many values for a metric.
func describeSpan(ctx context.Context, request *admissionRequest) {
	span := trace.SpanFromContext(ctx)
	if !span.IsRecording() {
		return
	}
	span.SetAttributes(
		attribute.String("k8s.namespace.name", request.Namespace),
		attribute.String("admission.kind", request.Kind.Kind),
		attribute.String("admission.name", request.Name),
		attribute.String("admission.operation", string(request.Operation)),
	)
}
