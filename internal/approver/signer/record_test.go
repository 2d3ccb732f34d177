package signer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/internal/testkit/testcsr"
	"github.com/trustloom/trustloom/policy/signing"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func loaded(t *testing.T, ca *testca.CA) *signing.CA {
	t.Helper()
	signing, findings := signing.Files{Cert: ca.CertPEM}.Check(time.Now())
	if signing == nil {
		t.Fatal(findings)
	}
	return signing
}

func stored(t *testing.T, s *signer) *v1alpha1.Signer {
	t.Helper()
	object := signerOf(withPolicy)
	must(t, s.client.Get(t.Context(), client.ObjectKeyFromObject(object), object))
	return object
}

// beforeSignerWrites has hook run, and perhaps fail, before each write of a Signer's status.
func beforeSignerWrites(s *signer, hook func() error) *signer {
	hooked := *s
	hooked.client = interceptor.NewClient(s.client.(client.WithWatch), interceptor.Funcs{
		SubResourceUpdate: func(ctx context.Context, c client.Client, _ string, object client.Object, _ ...client.SubResourceUpdateOption) error {
			if _, isSigner := object.(*v1alpha1.Signer); isSigner {
				if err := hook(); err != nil {
					return err
				}
			}
			return c.Status().Update(ctx, object)
		},
	})
	return &hooked
}

func TestNoCertificateIsHandedOutBeforeItIsRecorded(t *testing.T) {
	csr := approved(testcsr.Workload(withPolicy, "shop", "web"))
	s, _ := newSigner(testca.New("ca"), signerOf(withPolicy), csr)
	_, err := requests{beforeSignerWrites(s, func() error { return io.ErrClosedPipe })}.Reconcile(t.Context(), csr.DeepCopy())
	must(t, s.client.Get(t.Context(), client.ObjectKeyFromObject(csr), csr))
	if !errors.Is(err, io.ErrClosedPipe) || kube.Awaits(csr, s.SignerNames) != kube.AwaitsSigning {
		t.Errorf("got %v, and the request has %+v", err, csr.Status)
	}
}

func TestReplicasKeepEachOthersRecords(t *testing.T) {
	now := time.Now().Truncate(time.Minute)
	first, second := loaded(t, testca.New("first")), loaded(t, testca.New("second"))
	s, _ := newSigner(testca.New("ca"), signerOf(withPolicy))
	object, writes := stored(t, s), 0
	overtaken := beforeSignerWrites(s, func() error {
		if writes++; writes > 1 {
			return nil
		}
		return errors.Join(s.record(t.Context(), object, first, now.Add(3*time.Hour), now), s.record(t.Context(), object, second, now.Add(time.Hour), now))
	})
	must(t, overtaken.record(t.Context(), object, first, now.Add(2*time.Hour), now))
	for seconds := range 60 {
		must(t, overtaken.record(t.Context(), object, second, now.Add(time.Hour+time.Duration(seconds+1)*time.Second), now))
	}

	var got []string
	for _, used := range stored(t, s).Status.SignedWith {
		got = append(got, fmt.Sprint(used.Subject, " ", used.LastExpiry.Sub(now)))
	}
	if want := []string{"CN=first 3h0m0s", "CN=second 1h1m0s"}; !slices.Equal(got, want) || writes != 2 {
		t.Errorf("got %q after %d writes, want %q after 2", got, writes, want)
	}
}

func TestTheStatusForgetsExpiredCAsAndCoversAnEarlierRelease(t *testing.T) {
	ca, object := testca.New("in use"), signerOf(withPolicy)
	object.Status.CertificatePEM = string(ca.CertPEM)
	object.Status.SignedWith = []v1alpha1.UsedCA{{Subject: "CN=over", LastExpiry: metav1.Now()}}
	s, _ := newSigner(ca, object)
	_, err := statuses{s}.Reconcile(t.Context(), stored(t, s))
	must(t, err)
	record := stored(t, s).Status.SignedWith
	if len(record) != 1 || record[0].Subject != "CN=in use" || time.Until(record[0].LastExpiry.Time).Round(time.Hour) != 365*24*time.Hour {
		t.Errorf("got %+v", record)
	}
}

func TestEachPathFromACAHasItsOwnEntry(t *testing.T) {
	now, root, newRoot := time.Now(), testca.New("root"), testca.New("new root")
	middle := testca.New("middle", testca.IssuedBy(root))
	crossSigned := testca.New("middle", testca.WithKey(middle.Key), testca.IssuedBy(newRoot))
	issuing := loaded(t, testca.New("issuing", testca.IssuedBy(middle))).Certificate
	var record []v1alpha1.UsedCA
	for _, above := range []*testca.CA{middle, crossSigned, middle} {
		record = withExpiry(record, signing.Chain{issuing, loaded(t, above).Certificate}, now.Add(time.Hour))
	}
	if len(record) != 2 || !strings.HasSuffix(record[0].ChainPEM, string(middle.CertPEM)) || !strings.HasSuffix(record[1].ChainPEM, string(crossSigned.CertPEM)) {
		t.Errorf("got %+v", record)
	}
}
