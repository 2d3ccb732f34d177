package store

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/install"
)

func TestRemovalsStayBoundedAndNeverForgetThatOneWas(t *testing.T) {
	kept, start := string(testca.New("kept").CertPEM), time.Unix(1_000_000, 0)
	object := &corev1.ConfigMap{}
	for i := range 3 * mostRemovals {
		gone := testca.New("gone")
		NoteChange(object, object, "# distrusted: 00\n"+string(gone.CertPEM)+kept, kept, start.Add(time.Duration(i)*time.Hour))
		removals := Removals(object)
		if last := removals[len(removals)-1]; last.SHA256 != (certs.Certificate{Raw: gone.DER}).SHA256() || last.KeySHA256 == "" {
			t.Fatalf("after %d removals the last is %+v", i+1, last)
		}
		// The entry for any CA is as late as the last one that gave way to it.
		if oldest := removals[0]; len(removals) != min(i+1, mostRemovals+1) || i > mostRemovals && (oldest.SHA256 != "" || removals[1].At.Sub(oldest.At) != time.Hour) {
			t.Fatalf("after %d removals there are %d entries, from %+v", i+1, len(removals), oldest)
		}
	}
}

func TestAChangeWithoutAListStandsForAnyCA(t *testing.T) {
	ca, changed := string(testca.New("corp").CertPEM), time.Unix(1_000_000, 0)
	earlier, added := &corev1.ConfigMap{}, &corev1.ConfigMap{}
	earlier.Annotations = map[string]string{install.AnnotationChanged: changed.Format(time.RFC3339)}
	NoteChange(earlier, earlier, "", ca, changed.Add(time.Hour))
	if removals := Removals(earlier); len(removals) != 1 || removals[0].SHA256 != "" || !removals[0].At.Equal(changed) {
		t.Errorf("a change by an earlier release gives %+v", removals)
	}
	added.Annotations = map[string]string{install.AnnotationChanged: changed.Format(time.RFC3339)}
	if NoteChange(&corev1.ConfigMap{}, added, "", ca, changed); len(Removals(added)) > 0 {
		t.Errorf("a new CA gives %+v", Removals(added))
	}
}

func TestAStoredBundleWithRejectedRootsStillOpens(t *testing.T) {
	root := certs.PublicRoots()[0]
	stored, err := ParseBundle(&corev1.ConfigMap{Data: map[string]string{"private.crt": "", "publicRoots": "true", "rejectedRoots": root.SHA256()}})
	if err != nil || !slices.Equal(stored.Content.Distrust, certs.DistrustOf(root)) || stored.Certificates != len(certs.PublicRoots())-1 {
		t.Errorf("it opens as %+v: %v", stored.Content.Distrust, err)
	}
}
