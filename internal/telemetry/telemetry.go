// Package telemetry sets up logs, traces and metrics for the long-running verbs.
package telemetry

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
)

// flushTimeout bounds what a collector that is down can add to a stop.
const flushTimeout = 2 * time.Second

// Meter returns the meter for all of trustloom's metrics.
func Meter() metric.Meter { return otel.Meter("trustloom") }

// Start installs JSON logs, Prometheus metrics and, if the standard variables name a collector, OTLP
// traces. stop sends the last spans.
func Start(ctx context.Context, service, version string, logs io.Writer) (stop func(), err error) {
	logger := logr.FromSlogHandler(slog.NewJSONHandler(logs, nil))
	ctrllog.SetLogger(logger)
	klog.SetLogger(logger)
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { logger.Error(err, "telemetry failed") }))
	otel.SetTextMapPropagator(propagation.TraceContext{})

	identity, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", service), attribute.String("service.version", version)),
		resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("reading OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	reader, err := prometheus.New(prometheus.WithRegisterer(ctrlmetrics.Registry), prometheus.WithoutScopeInfo())
	if err != nil {
		return nil, err
	}
	otel.SetMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader), sdkmetric.WithResource(identity)))

	running, err := Meter().Int64Gauge("trustloom.build.info", metric.WithDescription("Always 1, from each running process."))
	if err != nil {
		return nil, err
	}
	running.Record(ctx, 1, metric.WithAttributes(attribute.String("program", service), attribute.String("version", version)))

	exporter, err := newSpanExporter(ctx)
	if err != nil {
		return nil, err
	}
	if exporter == nil {
		return func() {}, nil
	}
	// The batcher drops spans when its queue is full, so a collector that is down holds up no request.
	traces := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(identity))
	otel.SetTracerProvider(traces)
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
		defer cancel()
		if err := traces.Shutdown(ctx); err != nil {
			logger.Error(err, "the last spans were not sent")
		}
	}, nil
}
