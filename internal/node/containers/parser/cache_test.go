package parser

import "testing"

func TestAFileIsReadOnlyIfItsSourceOrTheChangeIsNew(t *testing.T) {
	parse, reads := NewCache().Before(Unconfined), 0
	for _, step := range []struct {
		source       string
		content, add []byte
		wantReads    int
	}{
		{"a", vendor.CertPEM, corp.CertPEM, 1},
		{"a", vendor.CertPEM, corp.CertPEM, 1},
		{"a", vendor.CertPEM, vendor.CertPEM, 2},
		{"b", corp.CertPEM, corp.CertPEM, 3},
		// Files without a source have nothing in common.
		{"", vendor.CertPEM, corp.CertPEM, 4},
		{"", corp.CertPEM, corp.CertPEM, 5},
	} {
		load := func() ([]byte, error) {
			reads++
			return step.content, nil
		}
		got := must(parse(t.Context(), Request{Load: load, Source: step.source, Add: bundleOf(step.add)}))
		want := answer(Request{Content: step.content, Add: bundleOf(step.add)})
		if reads != step.wantReads || got.EditedFingerprint != want.EditedFingerprint || got.Only != want.Only {
			t.Errorf("with the source %q, after %d reads and not %d, it gave %+v", step.source, reads, step.wantReads, got)
		}
	}
}
