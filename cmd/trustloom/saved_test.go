package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/internal/testkit/testcsr"
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const (
		namespace = "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: shop\n"
		pod       = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: web # ours\nspec:\n  containers:\n  - name: web\n    image: web\n"
		policy    = "apiVersion: trustloom.dev/v1alpha1\nkind: CSRPolicy\nmetadata: {name: shop}\nspec:\n  signerName: example.com/internal\n" +
			"  requesters: {users: [web]}\n  allow: {commonNames: ['*'], dnsNames: ['*.shop.svc'], usages: [digital signature, server auth]}\n"
	)
	policyFile := filepath.Join(t.TempDir(), "policy.yaml")
	if err := os.WriteFile(policyFile, []byte(policy), 0o600); err != nil {
		t.Fatal(err)
	}
	files := map[string]struct{ text, command string }{
		"CA":        {string(testca.New("corp").CertPEM), "bundle -"},
		"request":   {string(testcsr.Request{SANs: []string{"web.shop.svc"}}.PEM()), "check --strict --as web - " + policyFile},
		"manifest":  {pod, "inject -f -"},
		"manifests": {namespace + "---\n" + pod, "check -"},
	}

	crlf := strings.NewReplacer("\n", "\r\n").Replace
	utf16 := func(order unicode.Endianness, mark unicode.BOMPolicy) func(string) string {
		return func(text string) string {
			encoded, _ := unicode.UTF16(order, mark).NewEncoder().String(crlf(text))
			return encoded
		}
	}
	startLinesWith := func(start, text string) string { return start + strings.ReplaceAll(text, "\n", "\n"+start) }
	const noMark, dashes, quoted = "without a byte order mark", "five plain dashes", "remove the > signs"
	for way, test := range map[string]struct {
		save func(string) string
		// causes has the files that are refused. Every other must give the clean result.
		causes map[string]string
	}{
		"CRLF":               {save: crlf},
		"a byte order mark":  {save: func(text string) string { return "\ufeff" + text }},
		"UTF-16":             {save: utf16(unicode.LittleEndian, unicode.UseBOM)},
		"UTF-16, big-endian": {save: utf16(unicode.BigEndian, unicode.UseBOM)},
		"UTF-16 with no mark": {
			utf16(unicode.LittleEndian, unicode.IgnoreBOM),
			map[string]string{"CA": noMark, "request": noMark, "manifest": "with a byte order mark", "manifests": noMark},
		},
		"indented": {
			func(text string) string { return startLinesWith("    ", text) },
			map[string]string{"manifests": "must not be indented"},
		},
		"quoted in an email": {
			func(text string) string { return crlf("Here it is.\n\n" + startLinesWith("> ", text) + "\nThanks\n") },
			map[string]string{"manifest": quoted, "manifests": quoted},
		},
		"with a word processor's dashes": {
			strings.NewReplacer("-----", "\u2014\u2013").Replace,
			map[string]string{"CA": dashes, "request": dashes},
		},
	} {
		for name, file := range files {
			runOn := func(text string) (status int, output string) {
				var printed bytes.Buffer
				status = run(strings.Fields(file.command), strings.NewReader(text), &printed, &printed)
				return status, strings.ReplaceAll(printed.String(), "\r\n", "\n")
			}
			cleanStatus, clean := runOn(file.text)
			status, got := runOn(test.save(file.text))
			switch cause := test.causes[name]; {
			case cleanStatus != exitFine:
				t.Fatalf("the clean %s is refused: %s", name, clean)
			case cause == "" && (status != exitFine || got != clean):
				t.Errorf("%s, %s: got status %d and\n%s\nwant\n%s", name, way, status, got, clean)
			case cause != "" && (status != exitFinding || !strings.Contains(got, cause)):
				t.Errorf("%s, %s: got status %d and %q, want a refusal with %q", name, way, status, got, cause)
			}
		}
	}
}
