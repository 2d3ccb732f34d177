package telemetry

import (
	"context"
	"strings"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// CountVerdict counts a verdict that has been stored in a certificate request. There is no label for
// the signer, since under DOMAIN/* requesters choose its name.
func CountVerdict(ctx context.Context, verdict, code string) {
	verdicts, err := Meter().Int64Counter("trustloom.csr.verdicts", metric.WithDescription("Verdicts written to certificate requests."))
	if err != nil {
		otel.Handle(err)
		return
	}
	verdicts.Add(ctx, 1, metric.WithAttributes(attribute.String("verdict", strings.ToLower(verdict)), attribute.String("reason", code)))
}
