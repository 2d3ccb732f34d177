package integration

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/internal/testkit/testcsr"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/test/internal/controlplane"
	"github.com/trustloom/trustloom/test/internal/csrtest"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/process"
)

// parity sends objects through a real API server and through check, which must say the same.
type parity struct {
	*controlplane.ControlPlane
	// facts is the file of the objects that the cluster has too.
	facts string
}

const paritySigners = "kubernetes.io/kubelet-serving,kubernetes.io/kube-apiserver-client-kubelet,example.com/*,clusterissuers.cert-manager.io/corp"

// parityText reads a file of testdata/parity, with certificates and requests in place of its variables.
func parityText(t *testing.T, path string) string {
	t.Helper()
	web := testcsr.Workload("example.com/internal", "shop", "web.shop.svc")
	expired := testca.New("expired", testca.Valid(time.Unix(1e9, 0), time.Unix(1.1e9, 0)))
	files := map[string][]byte{
		"CA": corp.CertPEM, "KEY": corp.KeyPEM, "EXPIRED": expired.CertPEM, "OTHER_KEY": expired.KeyPEM, "TWO": slices.Concat(corp.CertPEM, expired.CertPEM),
		"WEB": web.PEM(), "ROOT": web.AsCA().PEM(), "BANK": testcsr.Workload("", "", "bank.example.com").PEM(),
		"NODE": testcsr.Serving("n1", "10.1.0.1").PEM(), "FOREIGN": testcsr.Serving("n1", "10.1.0.9").PEM(),
		"STRANGER": testcsr.Serving("n2", "10.1.0.2").PEM(), "JOIN": testcsr.Bootstrap("n3").PEM(),
	}
	text, err := os.ReadFile(path)
	kubetest.Must(t, err)
	return os.Expand(string(text), func(name string) string {
		if file, plain := strings.CutSuffix(name, "_PEM"); plain {
			return strconv.Quote(string(files[file]))
		}
		return base64.StdEncoding.EncodeToString(files[name])
	})
}

func TestCheckAgreesWithAdmission(t *testing.T) {
	t.Parallel()
	plane, err := controlplane.Start("integration-parity")
	kubetest.Must(t, err)
	t.Cleanup(func() { kubetest.Must(t, plane.Stop()) })
	installNeighboursKinds(t, plane)
	kubetest.Must(t, plane.Install(t.Context(), "--set-literal=ca="+string(corp.CertPEM), "--set=approver.signerNames={"+paritySigners+"}"))
	facts := parityText(t, "testdata/parity-facts.yaml")
	plane.ApplyYAML(t, csrtest.Access+"---\n"+facts)
	plane.AwaitCAs(t, "shop", corp)
	plane.AwaitCAs(t, "java", corp)
	p := parity{plane, kubetest.WriteFile(t, "facts.yaml", []byte(facts+"---\n"+plane.Kubectl(t, "get", "service", "kubernetes", "-o=yaml")))}

	paths, err := filepath.Glob("testdata/parity/*.txt")
	kubetest.Must(t, err)
	fixtures := 0
	for _, path := range paths {
		head := ""
		for number, line := range strings.Split(parityText(t, path), "\n") {
			if want, fields, isFixture := strings.Cut(line, " | "); isFixture {
				fixtures++
				t.Run(fmt.Sprint(filepath.Base(path), ":", number+1), func(t *testing.T) { p.compare(t, "{"+head+", "+fields+"}", want) })
			} else if strings.HasPrefix(line, "apiVersion") {
				head = line
			}
		}
	}
	if t.Logf("%d fixtures", fixtures); fixtures == 0 {
		t.Error("no fixture was found")
	}
}

// installNeighboursKinds gives OpenShift's and cert-manager's kinds a CRD that takes anything.
func installNeighboursKinds(t *testing.T, plane *controlplane.ControlPlane) {
	for _, kind := range [][3]string{
		{"APIServer", "config.openshift.io", "Cluster"}, {"ClusterVersion", "config.openshift.io", "Cluster"},
		{"KubeletConfig", "machineconfiguration.openshift.io", "Cluster"},
		{"IngressController", "operator.openshift.io", "Namespaced"}, {"CertificateRequest", "cert-manager.io", "Namespaced"},
	} {
		plane.ApplyYAML(t, fmt.Sprintf(`---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]s.%[3]s}, spec: {
  group: %[3]s, scope: %[4]s, names: {kind: %[2]s, plural: %[1]s},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`,
			strings.ToLower(kind[0])+"s", kind[0], kind[1], kind[2]))
	}
	plane.AwaitCRDs(t)
}

// compare holds check to the wanted codes, and admission to check's very words, since its answer has no codes.
func (p parity) compare(t *testing.T, manifest, want string) {
	var object unstructured.Unstructured
	kubetest.Must(t, yaml.Unmarshal([]byte(manifest), &object))
	findings := p.check(t, manifest)
	var codes, refusals, warnings []string
	for _, finding := range findings {
		codes = append(codes, string(finding.Severity)+":"+finding.Reason)
		// A cluster stores a bad CertificateRequest with a warning, and the approver then denies it.
		if finding.Severity == policy.Refusal && object.GetKind() != "CertificateRequest" {
			refusals = append(refusals, finding.String())
		} else {
			warnings = append(warnings, "trustloom: "+finding.String())
		}
	}
	if got := cmp.Or(strings.Join(slices.Compact(codes), " "), "ok"); got != strings.TrimSpace(want) {
		t.Fatalf("check gives %q, want %q: %s", got, want, findings)
	}
	kubetest.Eventually(t, func() error {
		warned, err := p.admit(t, &object)
		_, byWebhook, _ := strings.Cut(fmt.Sprint(err), "denied the request: ")
		if slices.Contains(codes, "error:"+reason.Invalid) {
			if err == nil || byWebhook != "" {
				t.Fatalf("check says %q, but the API server itself did not refuse it: %v", findings, err)
			}
			return nil
		}
		if (err != nil) != (len(refusals) > 0) || byWebhook != strings.Join(refusals, " | ") || !slices.Equal(warned, warnings) {
			return fmt.Errorf("check says %q, and admission %q with the warnings %q", findings, fmt.Sprint(err), warned)
		}
		return nil
	})
}

func (p parity) check(t *testing.T, manifest string) (findings policy.Findings) {
	result := process.Run("---\n"+manifest, p.Binary, "check", "-o=json", "--injection-targets=env", "--signer-names="+paritySigners, p.facts, "-")
	var report struct {
		Results []struct {
			File     string
			Findings policy.Findings
		}
	}
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
		t.Fatal(err, result.Err)
	}
	for _, checked := range report.Results {
		if checked.File == "standard input" {
			findings = append(findings, checked.Findings...)
		}
	}
	// check alone says which file would have given it a missing fact.
	for i := range findings {
		if strings.HasSuffix(findings[i].Hint, "as another file") {
			findings[i].Hint = map[string]string{reason.NoPolicy: "create one"}[findings[i].Reason]
		}
	}
	return findings
}

type ourWarnings []string

func (w *ourWarnings) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	if strings.HasPrefix(text, "trustloom: ") {
		*w = append(*w, text)
	}
}

// admit is a dry run with kubectl's strictness, by the requester that the object names, if any.
func (p parity) admit(t *testing.T, object *unstructured.Unstructured) (warnings ourWarnings, err error) {
	config := rest.CopyConfig(p.Config)
	config.WarningHandlerWithContext = &warnings
	if object.GetKind() == "CertificateSigningRequest" {
		config.Impersonate.UserName, _, _ = unstructured.NestedString(object.Object, "spec", "username")
		config.Impersonate.Groups, _, _ = unstructured.NestedStringSlice(object.Object, "spec", "groups")
	}
	c, err := client.New(config, client.Options{Scheme: p.Scheme(), Mapper: p.RESTMapper()})
	kubetest.Must(t, err)
	err = c.Create(t.Context(), object.DeepCopy(), client.DryRunAll, client.FieldValidation(metav1.FieldValidationStrict))
	return warnings, err
}
