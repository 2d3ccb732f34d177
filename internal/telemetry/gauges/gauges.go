// Package gauges reports the state of bundles, Signers, requests and the serving certificate as metrics.
//
// Each scrape reads the objects' statuses from a cache, so a deleted object leaves no series behind,
// and every replica reports the same whether or not it leads.
package gauges

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/telemetry"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// readTimeout keeps a cache that has not synced from failing the whole scrape.
const readTimeout = 2 * time.Second

const seconds = "s"

// group is gauges that one function observes.
type group struct {
	gauges []metric.Observable
	err    error
}

func (g *group) gauge(name, unit, description string) metric.Int64Observable {
	gauge, err := telemetry.Meter().Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description))
	g.gauges, g.err = append(g.gauges, gauge), errors.Join(g.err, err)
	return gauge
}

func (g *group) onScrape(observe metric.Callback) error {
	if g.err != nil {
		return g.err
	}
	_, err := telemetry.Meter().RegisterCallback(func(ctx context.Context, observer metric.Observer) error {
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		if err := observe(ctx, observer); err != nil {
			otel.Handle(fmt.Errorf("some gauges are left out of this scrape: %w", err))
		}
		return nil
	}, g.gauges...)
	return err
}

// aboutCA tells CAs apart by fingerprint too, since a renewed one often keeps its subject.
func aboutCA(owner attribute.KeyValue, ca v1alpha1.CAStatus) metric.MeasurementOption {
	return metric.WithAttributes(owner, attribute.String("subject", ca.Subject), attribute.String("sha256", fmt.Sprintf("%.8s", ca.SHA256)))
}

func readiness(conditions []metav1.Condition) int64 {
	if meta.IsStatusConditionTrue(conditions, "Ready") {
		return 1
	}
	return 0
}

// age is never negative, though another machine's clock may have set the time.
func age(since time.Time) int64 { return max(0, int64(time.Since(since).Seconds())) }

// Signers reports whether each Signer signs, and when its CA expires.
func Signers(cache client.Reader) error {
	var g group
	ready := g.gauge("trustloom.signer.ready", "", "1 while a Signer signs.")
	expiry := g.gauge("trustloom.signer.ca.expiry.timestamp", seconds, "When the CA that a Signer last used expires.")
	return g.onScrape(func(ctx context.Context, observer metric.Observer) error {
		var signers v1alpha1.SignerList
		if err := cache.List(ctx, &signers, client.UnsafeDisableDeepCopy); err != nil {
			return err
		}
		for _, signer := range signers.Items {
			name := attribute.String("signer", signer.Name)
			observer.ObserveInt64(ready, readiness(signer.Status.Conditions), metric.WithAttributes(name))
			if ca := signer.Status.Certificate; ca != nil {
				observer.ObserveInt64(expiry, ca.NotAfter.Unix(), aboutCA(name, *ca))
			}
		}
		return nil
	})
}

// Requests reports the CertificateSigningRequests of these signers that still wait, whoever is to act.
func Requests(cache client.Reader, signerNames []string) error {
	var g group
	pending := g.gauge("trustloom.csr.pending", "", "CertificateSigningRequests that wait for approval or for signing.")
	oldest := g.gauge("trustloom.csr.oldest.pending", seconds, "The age of the oldest CertificateSigningRequest that waits.")
	return g.onScrape(func(ctx context.Context, observer metric.Observer) error {
		var requests certificatesv1.CertificateSigningRequestList
		if err := cache.List(ctx, &requests, client.UnsafeDisableDeepCopy); err != nil {
			return err
		}
		counts, ages := map[string]int64{kube.AwaitsApproval: 0, kube.AwaitsSigning: 0}, map[string]int64{}
		for i := range requests.Items {
			csr := &requests.Items[i]
			if awaits := kube.Awaits(csr, signerNames); awaits != "" {
				counts[awaits]++
				ages[awaits] = max(ages[awaits], age(csr.CreationTimestamp.Time))
			}
		}
		for awaits, count := range counts {
			labels := metric.WithAttributes(attribute.String("awaits", awaits))
			observer.ObserveInt64(pending, count, labels)
			observer.ObserveInt64(oldest, ages[awaits], labels)
		}
		return nil
	})
}

// ServingCertificate reports when the certificate that this replica presents expires, whoever issued it.
func ServingCertificate(get func(*tls.ClientHelloInfo) (*tls.Certificate, error)) error {
	var g group
	expiry := g.gauge("trustloom.serving.certificate.expiry.timestamp", seconds, "When the certificate that this replica serves expires.")
	start := g.gauge("trustloom.serving.certificate.start.timestamp", seconds, "When the certificate that this replica serves became valid.")
	return g.onScrape(func(_ context.Context, observer metric.Observer) error {
		// Until there is one, the replica's readiness says so.
		if pair, err := get(nil); err == nil {
			observer.ObserveInt64(expiry, pair.Leaf.NotAfter.Unix())
			observer.ObserveInt64(start, pair.Leaf.NotBefore.Unix())
		}
		return nil
	})
}
