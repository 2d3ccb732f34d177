package policy

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/internal/spelling"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// The variables of the targets env and java.
const (
	SSLFileVariable  = "SSL_CERT_FILE"
	RequestsVariable = "REQUESTS_CA_BUNDLE"
	CurlVariable     = "CURL_CA_BUNDLE"
	GitVariable      = "GIT_SSL_CAINFO"
	GRPCVariable     = "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"
	NodeVariable     = "NODE_EXTRA_CA_CERTS"
	// Every JVM reads JavaVariable. The launcher of Java 9 and later also reads LauncherVariable.
	JavaVariable     = "JAVA_TOOL_OPTIONS"
	LauncherVariable = "JDK_JAVA_OPTIONS"
)

// The variables that send pixi and Deno to the system's store. The chart's injection.env may set them too, and then wins.
const (
	PixiVariable = "PIXI_TLS_ROOT_CERTS"
	DenoVariable = "DENO_TLS_CA_STORE"
)

var uvVariables = []string{"UV_SYSTEM_CERTS", "UV_NATIVE_TLS"}

// ImageVariables are the variables that the node agent adds for the target image.
var ImageVariables = slices.Concat([]string{NodeVariable}, uvVariables, []string{PixiVariable, DenoVariable})

// TLSVariableNames are the variables that carry a namespace's TLS profile.
var TLSVariableNames = []string{v1alpha1.KeyTLSMinVersion, v1alpha1.KeyTLSCipherSuites}

// builtInVariables lists the variables that trustloom may set, and that the chart's injection.env therefore may not.
func builtInVariables() []string {
	ofEnvAndJava := []string{
		SSLFileVariable, RequestsVariable, CurlVariable, GitVariable, GRPCVariable, NodeVariable, JavaVariable, LauncherVariable,
	}
	return slices.Concat(ofEnvAndJava, TLSVariableNames, uvVariables)
}

func checkChartVariables(variables []corev1.EnvVar) (findings Findings) {
	taken := builtInVariables()
	for _, variable := range variables {
		if len(validation.IsCIdentifier(variable.Name)) > 0 {
			findings = append(findings, Refusef(reason.BadAnnotationValue, "injection.env: %q is not the name of a variable", variable.Name).
				WithHint("use letters, digits and underscores"))
		} else if slices.Contains(taken, variable.Name) {
			findings = append(findings, Refusef(reason.BadAnnotationValue, "injection.env: %s is there twice, or is one that trustloom sets itself", variable.Name).
				WithHint("remove it"))
		}
		taken = append(taken, variable.Name)
	}
	return findings
}

func checkSkipEnv(value string, settings Settings) (findings Findings) {
	names := append(builtInVariables(), PixiVariable, DenoVariable)
	for _, variable := range settings.Env {
		names = append(names, variable.Name)
	}
	for _, name := range spelling.List(value) {
		if !slices.Contains(names, name) {
			findings = append(findings, Refusef(reason.BadAnnotationValue, "trustloom sets no variable %q", name).
				WithHint("did you mean %s?", spelling.Nearest(name, names)))
		}
	}
	return findings
}
