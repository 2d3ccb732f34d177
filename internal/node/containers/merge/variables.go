//go:build linux

package merge

import (
	"path"
	"slices"
	"strings"
)

// Limits on what a container's variables can ask for.
const (
	mostNamed     = 64
	mostPasswords = 4
	longestPath   = 512
)

// addingVariables name a file of CAs that a client trusts besides its usual roots, so that file pins nothing.
var addingVariables = []string{"NODE_EXTRA_CA_CERTS", "DENO_CERT"}

// trustVariables name a file or a folder of CAs that takes the place of a client's usual roots.
var trustVariables = []string{
	"SSL_CERT_FILE", "SSL_CERT_DIR", "NIX_SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH",
	"REQUESTS_CA_BUNDLE", "PIP_CERT", "HTTPLIB2_CA_CERTS", "CONDA_SSL_VERIFY", "MAMBA_SSL_VERIFY",
	"NPM_CONFIG_CAFILE", "npm_config_cafile", "YARN_HTTPS_CA_FILE_PATH",
	"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "AWS_CA_BUNDLE", "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
	"CARGO_HTTP_CAINFO", "BUNDLE_SSL_CA_CERT", "COMPOSER_CAFILE",
}

// switches are what some of those variables, and Java's option, take in place of a path.
var switches = []string{"true", "false", "yes", "no", "on", "off", "1", "0", "truststore", "<system>", "<false>", "none"}

// Named is what a container's variables say about its stores.
type Named struct {
	// Paths are the container's own stores. Those in Always are merged whatever they hold.
	Paths, Always []string
	// Passwords are those to try on Java stores, the usual ones first.
	Passwords []string
}

// ReadVariables takes NAME=VALUE pairs, the command line, the stores that the pod opts in, and the
// folder that relative paths start from. It keeps no reference to them, since they may be large.
func ReadVariables(env, args, optedIn []string, workingFolder string) Named {
	named := Named{Passwords: []string{"changeit", ""}}
	addPath := func(list *[]string, name string) {
		if name == "" || slices.Contains(switches, strings.ToLower(name)) {
			return
		}
		if !path.IsAbs(name) {
			name = workingFolder + "/" + name
		}
		*list = addShort(*list, name, mostNamed)
	}
	for _, name := range optedIn {
		addPath(&named.Always, name)
	}
	addJavaOptions := func(words string) {
		for word := range strings.FieldsSeq(words) {
			option, setting, _ := strings.Cut(strings.Trim(word, `"'`), "=")
			switch setting = strings.Trim(setting, `"'`); option {
			case "-Djavax.net.ssl.trustStore":
				addPath(&named.Paths, setting)
			case "-Djavax.net.ssl.trustStorePassword":
				named.Passwords = addShort(named.Passwords, setting, mostPasswords)
			}
		}
	}
	for _, arg := range args {
		addJavaOptions(arg)
	}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		switch {
		case name == "SSL_CERT_DIR":
			for folder := range strings.SplitSeq(value, ":") {
				addPath(&named.Paths, folder)
			}
		case slices.Contains(addingVariables, name):
			addPath(&named.Always, value)
		case slices.Contains(trustVariables, name):
			addPath(&named.Paths, value)
		}
		// Java's options come in many variables: JAVA_TOOL_OPTIONS, JAVA_OPTS, MAVEN_OPTS and each server's own.
		addJavaOptions(value)
	}
	return named
}

func addShort(list []string, item string, limit int) []string {
	if item == "" || len(item) > longestPath || len(list) == limit || slices.Contains(list, item) {
		return list
	}
	return append(list, strings.Clone(item))
}
