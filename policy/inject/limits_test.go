package inject_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/kubejson"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/testkit/injecttest"
	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/inject"
	"github.com/trustloom/trustloom/policy/nodes"
)

// numbered joins count copies of a format, each with its number.
func numbered(format string, count int) string {
	items := make([]string, count)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, ",")
}

// tenantInputs are the parts of a pod that a tenant can make large, each with its usual size and one past its limit.
var tenantInputs = []struct {
	name, pod, item string
	usual, past     int
}{
	{"targets", `"metadata":{"annotations":{"trustloom.dev/targets":"%s"}},"spec":{"containers":[{"name":"a"}]}`, "w%d", 3, 400_000},
	{"skip-env", `"metadata":{"annotations":{"trustloom.dev/skip-env":"%s"}},"spec":{"containers":[{"name":"a"}]}`, "w%d", 5, 35_000},
	{"skip-containers", `"metadata":{"annotations":{"trustloom.dev/skip-containers":"%s"}},"spec":{"containers":[{"name":"a"}]}`, "w%d", 10, 257},
	{"tolerations", `"metadata":{"annotations":{"trustloom.dev/tolerations":"%s"}},"spec":{"containers":[{"name":"a"}]}`, "k%d:NoSchedule", 10, 10_000},
	{"keys", `"metadata":{"annotations":{%s}},"spec":{"containers":[{"name":"a"}]}`, `"trustloom.dev/k%d":""`, 10, 10_001},
	{"containers", `"spec":{"containers":[%s]}`, `{"name":"c%d"}`, 10, 201},
	{"variables", `"spec":{"containers":[{"name":"a","env":[%s]}]}`, `{"name":"V%d"}`, 100, 20_000},
	{"mounts", `"spec":{"containers":[{"name":"a","volumeMounts":[%s]}]}`, `{"mountPath":"/%d"}`, 50, 20_000},
	{"variables that pose as further ones", `"metadata":{"annotations":{"trustloom.dev/further-env":"A=00000000"}},"spec":{"containers":[{"name":"a","env":[%s]}]}`, `{"name":"A","n":%d}`, 1900, 20_000},
	{"node folders and their mounts", `"spec":{"volumes":[%[1]s],"containers":[{"name":"a","volumeMounts":[%[1]s]}]}`, `{"name":"v%d","hostPath":{"path":"/"}}`, 900, 10_000},
	{"keys in many mappings", `"spec":{"containers":[{"name":"a"}],"volumes":[%s]}`, `{"name":"v%d","a":{"b":1,"c":1,"d":1,"e":1,"f":1,"g":1,"h":1,"i":1,"j":1}}`, 10, 10_000},
	{"selector", `"metadata":{"annotations":{"trustloom.dev/tolerations":"match"}},"spec":{"nodeSelector":{%s},"containers":[{"name":"a"}]}`, `"k%d":"v"`, 3, 33},
}

func tenantFacts() inject.Facts {
	facts := injecttest.InNamespace("targets=env,system,java")
	facts.Nodes = nodes.NewSnapshot([]corev1.Node{taintedNode("n1", "gpu", "gpu:NoSchedule")})
	return facts
}

// allocated is repeatable where seconds are not, and every step of a review allocates as it works.
func allocated(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestAReviewGrowsNoFasterThanItsInput(t *testing.T) {
	facts := tenantFacts()
	for _, input := range tenantInputs {
		var mutation inject.Mutation
		var err error
		cost := func(count int, runs uint64) (bytes, size uint64) {
			pod := []byte("{" + fmt.Sprintf(input.pod, numbered(input.item, count)) + "}")
			// A first call also fills caches, so it is not counted.
			mutation, err = inject.MutatePod(pod, facts)
			total := allocated(func() {
				for range runs {
					mutation, err = inject.MutatePod(pod, facts)
				}
			})
			return total / runs, uint64(len(pod))
		}
		// The race detector makes sync.Pool drop items at random, so one run of a small input says little.
		usual, _ := cost(input.usual, 40)
		// Slices grow by doubling.
		if tenfold, _ := cost(10*input.usual, 4); err != nil || tenfold > 20*usual {
			t.Errorf("%s: ten times the input takes %d bytes against %d, with the error %v", input.name, tenfold, usual, err)
		}
		past, size := cost(input.past, 2)
		if past > 8*size+1<<20 {
			t.Errorf("%s: %d bytes past the limit take %d", input.name, size, past)
		}
		if bad, _ := errors.AsType[*kubejson.Error](err); bad != nil && bad.TooLarge {
			continue
		}
		isLimit := func(f policy.Finding) bool { return f.Severity == policy.Warning && f.Reason == reason.TooLarge }
		if !slices.ContainsFunc(mutation.Findings, isLimit) || len(mutation.Findings.String()) > 400 {
			t.Errorf("%s: past the limit, the findings are %.500q and the error %v", input.name, mutation.Findings, err)
		}
	}
}

func TestADaemonSetsReviewIsBoundedByItsSize(t *testing.T) {
	const plain = `"spec":{"containers":[{"name":"a"}]}`
	nested := strings.Repeat(`{"a":`, 1000) + `"` + strings.Repeat("x", 100_000) + `"` + strings.Repeat("}", 1000)
	for name, test := range map[string]struct{ record, template, reason string }{
		"deep managedFields": {"", `"metadata":{"managedFields":[{"fieldsV1":` + nested + `}]},` + plain, reason.Injected},
		"a long record of mounts": {`{"containers":{"a":{"mounts":[` + numbered(`{"mountPath":"/gone%d"}`, inject.MaxRecorded) + `]}}}`,
			`"spec":{"containers":[{"name":"a","volumeMounts":[` + numbered(`{"mountPath":"/%d"}`, 5000) + `]}]}`, reason.Injected},
		"past the limit": {"", `"metadata":{"annotations":{"a":"` + strings.Repeat("x", inject.MaxTemplateBytes) + `"}},` + plain, reason.TooLarge},
	} {
		object := fmt.Appendf(nil, `{"metadata":{"annotations":{"trustloom.dev/added":%q}},"spec":{"template":{%s}}}`, test.record, test.template)
		for _, old := range [][]byte{nil, []byte(`{"spec":{"template":{` + plain + `}}}`)} {
			var mutation inject.Mutation
			var err error
			cost := allocated(func() { mutation, err = inject.MutateDaemonSet(object, old, tenantFacts()) })
			if err != nil || mutation.Reason != test.reason || cost > 250*uint64(len(object)) {
				t.Errorf("%s: %d bytes take %d, with the outcome %s and the error %v", name, len(object), cost, mutation.Reason, err)
			}
		}
	}
}

func BenchmarkTenantInputs(b *testing.B) {
	facts := tenantFacts()
	for _, input := range tenantInputs {
		for _, count := range []int{input.usual, 10 * input.usual, input.past} {
			pod := []byte("{" + fmt.Sprintf(input.pod, numbered(input.item, count)) + "}")
			b.Run(fmt.Sprint(input.name, "/", count), func(b *testing.B) {
				for b.Loop() {
					// An input past the decoder's limit is an error, and costs its time all the same.
					_, _ = inject.MutatePod(pod, facts)
				}
			})
		}
	}
}

func TestAnnotationsThatAreNearlyFullStayWithinTheLimit(t *testing.T) {
	for _, room := range []int{0, 20, 300, 3000} {
		filler := fmt.Sprintf(`{annotations: {a: "%s"}}`, strings.Repeat("x", 256<<10-1-room))
		pod, mutation := injecttest.AdmitPod(t, "{metadata: "+filler+", spec: {containers: [{name: app}]}}", injecttest.InNamespace("tls-profile=cluster"))
		if err := apivalidation.ValidateAnnotationsSize(pod.Annotations); err != nil || len(pod.Spec.Volumes) == 0 != (room < inject.AnnotationRoom) {
			t.Errorf("with %d bytes of room the pod has %d volumes, and %v", room, len(pod.Spec.Volumes), err)
		} else if room < inject.AnnotationRoom {
			policytest.WantFindings(t, mutation.Findings, "warning AnnotationsFull: 256 KiB")
		}
		object := policytest.JSONOf(t, "{metadata: "+filler+", spec: {template: {spec: {containers: [{name: app}]}}}}")
		mutation, err := inject.MutateDaemonSet(object, nil, injecttest.InNamespace())
		set := policytest.Parsed[appsv1.DaemonSet](t, policytest.Patched(t, object, mutation.Patch))
		if err := errors.Join(err, apivalidation.ValidateAnnotationsSize(set.Annotations)); err != nil || mutation.Patch != nil != (room == 3000) {
			t.Errorf("with %d bytes of room the DaemonSet's outcome is %s, and %v", room, mutation.Reason, err)
		}
	}
}

func TestARecordedTolerationIsHeldToTheAllowedKeys(t *testing.T) {
	facts := tenantFacts()
	facts.Namespace.Annotations = policytest.Prefixed("tolerations=match")
	record := `{"tolerations":[{"operator":"Exists"},{"operator":"Equal"},{"key":"node-role.kubernetes.io/control-plane","operator":"Equal"},` +
		`{"key":"scaled-to-zero","operator":"Equal","effect":"NoSchedule"}]}`
	object := policytest.JSONOf(t, fmt.Sprintf("{metadata: {annotations: {trustloom.dev/added: %q}}, spec: {template: {spec: {containers: [{name: app}]}}}}", record))
	policytest.ExpectSame(t, "tolerations", tolerationsOf(t, injecttest.AdmitDaemonSet(t, object, nil, facts)), "scaled-to-zero:NoSchedule, gpu:NoSchedule")
}

func TestAnAnnotationWrittenAsALabelIsPointedOut(t *testing.T) {
	const labels = `metadata: {labels: {trustloom.dev/inject: "false"}}`
	_, mutation := injecttest.AdmitPod(t, "{"+labels+", spec: {containers: [{name: app}]}}", injecttest.InNamespace())
	policytest.WantFindings(t, mutation.Findings, "warning MisplacedAnnotation: as a label; put it in the pod's annotations")
	mutation, _ = inject.MutateDaemonSet(policytest.JSONOf(t, "{"+labels+", spec: {template: {spec: {containers: [{name: app}]}}}}"), nil, injecttest.InNamespace())
	policytest.WantFindings(t, mutation.Findings, "warning MisplacedAnnotation: as a label; put it in the pod template's annotations")
}

// FuzzAnnotations gives every annotation that a tenant can write any value, on a namespace, a pod and a DaemonSet.
func FuzzAnnotations(f *testing.F) {
	keys := []string{"inject", "targets", "skip-containers", "skip-env", "bundles", "tolerations", "tls-profile", "max-tls-version", "injected", "added", "further-env", "tls-source", "x"}
	for i, seed := range []string{"true", `["env", 'Java']`, "app", "SSL_CERT_FILE", "a,b", "k=v:NoSchedule", "cluster", "VersionTLS12", "env,system",
		`{"volumes":["v"],"annotations":["a"],"tolerations":[{"key":"k"}],"containers":{"app":{"env":[{"name":"A","value":"b"}],"suffixes":[{"name":"A","value":"b"}],"mounts":[{"name":"v","mountPath":"/v"}]}}}`,
		inject.Fingerprint(corev1.EnvVar{Name: "A", Value: "b"})} {
		f.Add(uint8(i), seed)
	}
	f.Fuzz(func(t *testing.T, which uint8, value string) {
		facts, set := tenantFacts(), policytest.Prefixed(keys[int(which)%len(keys)]+"="+value)
		policy.CheckNamespace(metav1.ObjectMeta{Annotations: set}, nil, facts.Settings)
		if which&0x80 != 0 {
			maps.Copy(facts.Namespace.Annotations, set)
		}
		annotations, _ := json.Marshal(set)
		template := fmt.Sprintf(`{"metadata":{"annotations":%s},"spec":{"volumes":[{"name":"v"}],"tolerations":[{"key":"k"}],`+
			`"containers":[{"name":"app","env":[{"name":"A","value":"b"}],"volumeMounts":[{"name":"v","mountPath":"/v"}]}]}}`, annotations)
		daemonSet := fmt.Appendf(nil, `{"metadata":{"annotations":%s},"spec":{"template":%s}}`, annotations, template)
		ofPod, podErr := inject.MutatePod([]byte(template), facts)
		ofSet, setErr := inject.MutateDaemonSet(daemonSet, nil, facts)
		if err := errors.Join(podErr, setErr); err != nil || ofPod.Findings.Refused() || ofSet.Findings.Refused() {
			t.Fatalf("%v, %s, %s", err, ofPod.Findings, ofSet.Findings)
		}
		policytest.Patched(t, []byte(template), ofPod.Patch)
		policytest.Patched(t, daemonSet, ofSet.Patch)
	})
}
