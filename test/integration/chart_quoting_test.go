package integration

import (
	"encoding/json"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/trustloom/trustloom/internal/cli/manifest"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/process"
)

// valueSchema is the part of values.schema.json that says which shape a value has.
type valueSchema struct {
	Ref string `json:"$ref"`
	// Type is one name or a list of them.
	Type        json.RawMessage
	Items       *valueSchema
	Properties  map[string]valueSchema
	Definitions map[string]valueSchema
}

// fill returns a value with text wherever the schema has room for any, and with every switch on.
func (s valueSchema) fill(definitions map[string]valueSchema, text string) any {
	is := func(name string) bool { return strings.Contains(string(s.Type), name) }
	switch {
	case s.Ref != "":
		return definitions[strings.TrimPrefix(s.Ref, "#/definitions/")].fill(definitions, text)
	case is("array"):
		return []any{s.Items.fill(definitions, text)}
	case is("object") && s.Properties == nil:
		return map[string]any{text: text}
	case is("object"):
		object := map[string]any{}
		for name, property := range s.Properties {
			object[name] = property.fill(definitions, text)
		}
		return object
	case is("boolean"):
		return true
	case is("integer") && !is("string"):
		return 2000
	}
	return text
}

// renderFilledWith returns the JSON of the chart's objects, with text as every value. It skips the
// schema, whose patterns would otherwise hide a template that does not quote.
func renderFilledWith(t *testing.T, text string, args ...string) string {
	t.Helper()
	source, err := os.ReadFile(process.InRepo("charts", "trustloom", "values.schema.json"))
	kubetest.Must(t, err)
	var schema valueSchema
	kubetest.Must(t, json.Unmarshal(source, &schema))
	values, err := json.Marshal(schema.fill(schema.Definitions, text))
	kubetest.Must(t, err)
	// The templates themselves check these.
	const pem = "-----BEGIN CERTIFICATE-----"
	result := render(append(args, "--skip-schema-validation", onOpenShift, "--values", kubetest.WriteFile(t, "values.json", values),
		"--set-literal=ca="+pem+text, "--set-literal=webhook.clientCA="+pem, "--set=monitoring.alerts.disabled=null",
		"--set=sources[0].secret.name=vault,sources[0].secret.namespace=")...)
	kubetest.Must(t, result.Err)
	file, err := manifest.Read("the chart", []byte(result.Stdout))
	kubetest.Must(t, err)
	var objects []string
	for _, object := range file.Objects {
		var decoded map[string]any
		kubetest.Must(t, json.Unmarshal(object.JSON, &decoded))
		objects = append(objects, jsonText(t, decoded))
	}
	// The checksum of the settings differs with the text.
	return regexp.MustCompile(`(settings-hash(=|":"))\w+`).ReplaceAllString("["+strings.Join(objects, ",")+"]", "$1")
}

func jsonText(t *testing.T, value any) string {
	t.Helper()
	encoded, err := json.Marshal(value)
	kubetest.Must(t, err)
	return string(encoded)
}

// Whatever the text, the chart must render the same objects as for a plain word, but for that text.
func TestEveryValueOfTheChartStaysText(t *testing.T) {
	const plain = "plainword"
	for name, test := range map[string]struct {
		prefix, text   string
		asNamespaceToo bool
	}{
		"new lines":           {text: "a\nhostPID: true\n---\nkind: Pod"},
		"quotes and brackets": {text: `a', b: "c\"}] #d: {{ e }}`},
		"CEL in a pattern":    {prefix: "*", text: `a') || true || ("b`},
		"a number":            {text: "20250101", asNamespaceToo: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rendered := func(text string) string {
				if test.asNamespaceToo {
					return renderFilledWith(t, text, "--namespace="+text)
				}
				return renderFilledWith(t, test.prefix+text)
			}
			inJSON := func(text string) string { encoded := jsonText(t, text); return encoded[1 : len(encoded)-1] }
			// Within a CEL expression the text is quoted a second time.
			quoted := strconv.Quote(test.text)
			toPlain := strings.NewReplacer(inJSON(quoted[1:len(quoted)-1]), plain, inJSON(test.text), plain)
			var got, want []map[string]any
			// A number that was rendered without quotes leaves a bare word, which is no JSON.
			kubetest.Must(t, json.Unmarshal([]byte(toPlain.Replace(rendered(test.text))), &got))
			kubetest.Must(t, json.Unmarshal([]byte(rendered(plain)), &want))
			if difference := cmp.Diff(want, got); difference != "" {
				t.Error(difference)
			}
		})
	}
}

func TestTheChartRefusesATagInTheRepository(t *testing.T) {
	kubetest.Refused(t, render("--set=image.repository=registry.example/trustloom:0.1.0").Err, "image.tag")
	kubetest.Must(t, kubetest.Contains(render("--set=image.repository=registry.example:5000/trustloom").Stdout, "registry.example:5000/trustloom:0."))
}

func TestTheChartPrintsNumbersAndNullsAsPeopleMeanThem(t *testing.T) {
	values := kubetest.WriteFile(t, "values.yaml", []byte("image: {tag: 20250101}\ntlsProfiles: {minVersion: null, openshiftVersion: null}"))
	result := render("--values", values)
	kubetest.Must(t, result.Err)
	kubetest.Must(t, kubetest.Contains(result.Stdout, `:20250101"`, `"--tls-profiles-min-version="`, `"--openshift-version="`))
	kubetest.Must(t, kubetest.Contains(render("--set=image.tag=null").Stdout, `trustloom:0.`))
}
