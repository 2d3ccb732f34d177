package manifest

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

const podHead = "apiVersion: v1\nkind: Pod\n"

func pod(name string) string { return podHead + "metadata:\n  name: " + name + "\n" }

func listed(file *File) string {
	var lines []string
	for _, o := range file.Objects {
		lines = append(lines, fmt.Sprintf("%d %s %s %s/%s", o.Line, o.APIVersion, o.Kind, o.Namespace, o.Name))
	}
	return strings.Join(lines, ", ")
}

func TestReadFindsEveryObject(t *testing.T) {
	for name, test := range map[string]struct{ text, want string }{
		"nothing":          {"", ""},
		"only comments":    {"# a\n---\n# b\n", ""},
		"empty documents":  {"---\n---\n" + pod("a") + "--- # next\nnull\n---  \n" + pod("b") + "...\n---", "3 v1 Pod /a, 10 v1 Pod /b"},
		"dashes in a text": {pod("a") + "data: |\n  ---\n  kind: Other\n", "1 v1 Pod /a"},
		"no final newline": {strings.TrimSpace(pod("a")), "1 v1 Pod /a"},
		"Latin-1 comment":  {"# f\xfcr\n" + pod("a"), "2 v1 Pod /a"},
		"a list with nulls": {
			"kind: List\napiVersion: v1\nitems:\n- null\n- {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: a, namespace: x}}\n-\n",
			"5 apps/v1 DaemonSet x/a",
		},
		"empty lists":       {"kind: List\nitems: null\n---\nkind: List\n", ""},
		"a typed list":      {"kind: PodList\napiVersion: v1\nitems:\n- metadata: {name: a}\n", "4 v1 Pod /a"},
		"a list in a list":  {"kind: List\nitems:\n- kind: List\n  items:\n  - {apiVersion: v1, kind: Pod}\n", "5 v1 Pod /"},
		"a kind named List": {"apiVersion: x/v1\nkind: AllowList\n", "1 x/v1 AllowList /"},
		"a JSON list":       {"{\"kind\": \"List\", \"items\": [\n\tnull,\n\t{\"apiVersion\": \"v1\", \"kind\": \"Pod\"}]}", "3 v1 Pod /"},
		"a JSON stream":     {`{"apiVersion":"v1","kind":"A"}` + "\n\n" + `{"apiVersion":"v1","kind":"B"}`, "1 v1 A /, 3 v1 B /"},
		"JSON among YAML":   {pod("a") + "---\n" + `{"apiVersion":"v1","kind":"B"}`, "1 v1 Pod /a, 6 v1 B /"},
	} {
		file := mustRead(t, test.text)
		if got := listed(file); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
		if got := mustWrite(t, file); got != test.text {
			t.Errorf("%s: came out as %q", name, got)
		}
		if recognized := Recognize([]byte(test.text)); recognized != strings.Contains(test.text, "kind") {
			t.Errorf("%s: Recognize gives %t", name, recognized)
		}
	}
}

func TestEncodingAndLineEndsMakeNoDifference(t *testing.T) {
	text := pod("a") + "---\n" + pod("ä")
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	inUTF16 := func(order unicode.Endianness) string {
		encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf)
		return encoded
	}
	for saved, want := range map[string]string{
		crlf:            crlf,
		"\ufeff" + text: text,
		strings.ReplaceAll(text, "---", "\ufeff---"): text,
		inUTF16(unicode.LittleEndian):                crlf,
		inUTF16(unicode.BigEndian):                   crlf,
	} {
		file := mustRead(t, saved)
		if got := listed(file); got != "1 v1 Pod /a, 6 v1 Pod /ä" || mustWrite(t, file) != want || !Recognize([]byte(saved)) {
			t.Errorf("%q gave %s, and came out as %q", saved, got, mustWrite(t, file))
		}
	}
}

func TestValuesMeanWhatTheyDoToKubernetes(t *testing.T) {
	file := mustRead(t, podHead+"a: &a {mode: 0644, enabled: yes, day: 2024-01-02}\nb: {<<: *a, enabled: 'no'}\nc: |\n  last")
	want := `{"a":{"day":"2024-01-02","enabled":true,"mode":420},"apiVersion":"v1",` +
		`"b":{"day":"2024-01-02","enabled":"no","mode":420},"c":"last\n","kind":"Pod"}`
	if diff := cmp.Diff(want, string(file.Objects[0].JSON)); diff != "" {
		t.Error(diff)
	}
}

// kubectl drops the earlier value before it sends an object, so strict validation never sees it.
func TestTheLastOfARepeatedKeyCounts(t *testing.T) {
	const want = `{"apiVersion":"v1","data":{"8080":"last","b":"last"},"kind":"Pod"}`
	const asJSON = `{"apiVersion":"v1","kind":"Pod","data":{"a":"first"},"data":{"8080":"last","b":"first","b":"last"}}`
	for _, text := range []string{
		podHead + "data: {a: first}\ndata: {8080: first, 8080: last, b: first, b: last}\n",
		asJSON,
		`{"kind":"List","items":[` + asJSON + `]}`,
	} {
		file := mustRead(t, text)
		if got := string(file.Objects[0].JSON); got != want || mustWrite(t, file) != text {
			t.Errorf("%s gave %s, and came out as %s", text, got, mustWrite(t, file))
		}
	}
}

func TestErrorsNameTheLineTheCauseAndTheFix(t *testing.T) {
	laughs := podHead + "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		laughs += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
	}
	for _, test := range []struct {
		text string
		line int
		want string
	}{
		{podHead + "metadata:\n\tname: a\n", 4, "indent with spaces, not tabs"},
		{podHead + "metadata:\n  name: a\n    x: b\n", 5, "mapping values are not allowed"},
		{podHead + "metadata:\n  name: {{ .Release.Name }}\n", 4, "render it first"},
		{podHead + "metadata:\n  name: a\n  labels:\n    a: b\n   c: d\n", 7, "did not find expected key"},
		{podHead + "args: [a,\n  b}\n", 4, "did not find expected ',' or ']'"},
		{"> apiVersion: v1\n> kind: Pod\n", 1, "remove the > signs"},
		{"apiVersion: v1\rkind: Pod\r---\rkind: Pod\r", 1, "not with CR alone"},
		{"  kind: Pod\n  ---\n  kind: Pod\n", 2, "must not be indented"},
		{"k\x00i\x00n\x00d\x00", 1, "with a byte order mark"},
		{"```yaml\n" + podHead + "```\n", 1, "lines of Markdown"},
		{"apiVersion:\u00a0v1\nkind: Pod\n", 2, "no-break spaces"},
		{"// the pod\n{\n  \"kind\": \"Pod\"}", 3, "remove the // comments"},
		{podHead + "metadata: {name: 123}\n", 1, "must be strings"},
		{podHead + "data: *hunter2\n", 1, "unknown anchor"},
		{podHead + "data: !!int hunter2\n", 1, "cannot decode"},
		{podHead + "~: hunter2\n", 1, "unsupported map key"},
		{podHead + "...\n" + podHead, 4, "not valid YAML"},
		{"apiVersion: v1\nKind: Pod\n", 1, "it has no kind"},
		{"kind: Pod\n", 1, "it has no apiVersion"},
		{"kind: List\nitems:\n- hunter2\n", 3, "it is plain text"},
		{"kind: List\nitems: {a: b}\n", 1, "not a sequence"},
		{"- kind: Pod\n", 1, "a bare sequence"},
		{"{\n\"kind\": \"Pod\"\n\"a\": 1}", 3, "not valid JSON"},
		{laughs, 8, "aliases expand"},
		{podHead + "a: &a [*a]\n", 3, "aliases expand"},
		{podHead + "a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 100) + "]", 4, "aliases expand"},
		{podHead + "a: " + strings.Repeat("[", 300) + strings.Repeat("]", 300), 3, "nested more than 200 deep"},
		{podHead + "a: " + strings.Repeat("[", 1<<20), 3, "nested more than 200 deep"},
		{strings.Repeat(`{"a":`, 300) + "1" + strings.Repeat("}", 300), 1, "nested more than 200 deep"},
		{strings.Repeat(`{"a":`, 1<<20), 1, "nested more than 200 deep"},
		{strings.Repeat(`{"kind":"List","items":[`, 9) + strings.Repeat("]}", 9), 1, "lists are nested"},
	} {
		const linesBefore = 5
		_, err := Read("in.yaml", []byte(pod("a")+"---\n"+test.text))
		found, ok := errors.AsType[*Error](err)
		// The parser gives no line for some faults; those get the document's separator.
		atLine := ok && (found.Line == linesBefore+test.line || test.line == 1 && found.Line == linesBefore)
		if !atLine || !strings.Contains(err.Error(), test.want) || found.Hint == "" || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.60q: got %v, want line %d and %q", test.text, err, linesBefore+test.line, test.want)
		}
	}
}
