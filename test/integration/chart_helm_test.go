package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/test/internal/controlplane"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/process"
)

// TestReleasesOfHelm has Helm itself keep a release, so it needs an API server without the other tests' install.
// No pod runs there, so that server calls no webhook.
func TestReleasesOfHelm(t *testing.T) {
	t.Parallel()
	plane, err := controlplane.Start("helm", "disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook")
	kubetest.Must(t, err)
	t.Cleanup(func() { kubetest.Must(t, plane.Stop()) })
	for name, test := range map[string]func(*testing.T, *controlplane.ControlPlane){
		"a keystore that the bundle already has is kept": testLiveKeystoreIsKept,
		"the README's install keeps every setting":       testReadmeKeepsSettings,
	} {
		t.Run(name, func(t *testing.T) {
			defer plane.Try("", "helm", "uninstall", kubetest.Release, "-n", kubetest.Release)
			test(t, plane)
		})
	}
}

func testLiveKeystoreIsKept(t *testing.T, plane *controlplane.ControlPlane) {
	upgrade := func(args ...string) error {
		command := []string{"upgrade", "--install", kubetest.Release, process.InRepo("charts", "trustloom"), "-n", kubetest.Release, "--create-namespace"}
		return plane.Try("", "helm", append(command, args...)...).Err
	}
	kubetest.Must(t, upgrade("--set-literal=ca="+string(corp.CertPEM)))
	// This is what earlier charts stored of an encrypted trust store.
	store := pkcs12Of(t, "-nokeys")
	sources := fmt.Sprintf(`[{"inline":%q},{"inline":%[1]q}]`, inBase64(store))
	plane.Kubectl(t, "patch", "trustbundle/default", "--field-manager=helm", "--type=merge", "-p", `{"spec":{"sources":`+sources+`}}`)

	for _, flag := range []string{
		"--reset-values", "--set-file=ca=" + kubetest.WriteFile(t, "store", store), "--reuse-values", "--set-json=sources=" + fmt.Sprintf(`[{"inline":%q}]`, inBase64(store)),
	} {
		kubetest.Must(t, upgrade(flag, "--force-conflicts"))
		if now := plane.Kubectl(t, "get", "trustbundle/default", "-o=jsonpath={.spec.sources}"); now != sources {
			t.Errorf("after %.20s the sources are %s", flag, now)
		}
	}

	history := func() string { return plane.Kubectl(t, "get", "secrets", "-n", kubetest.Release, "-o=name") }
	before := history()
	kubetest.Refused(t, upgrade("--set-file=ca="+kubetest.WriteFile(t, "store", pkcs12Of(t))), "trustloom bundle FILE")
	if after := history(); after != before {
		t.Errorf("the refused file made a revision: %s", after)
	}
}

func testReadmeKeepsSettings(t *testing.T, plane *controlplane.ControlPlane) {
	readme, err := os.ReadFile(process.InRepo("README.md"))
	kubetest.Must(t, err)
	commands := regexp.MustCompile(`(?m)^helm .*`).FindAllString(strings.ReplaceAll(string(readme), "\\\n", ""), -1)
	folder := t.TempDir()
	kubetest.Must(t, os.Symlink(process.InRepo("charts"), filepath.Join(folder, "charts")))
	for _, file := range regexp.MustCompile("(?s)```yaml\n# (\\S+)\n(.*?)```").FindAllSubmatch(readme, -1) {
		kubetest.Must(t, os.WriteFile(filepath.Join(folder, string(file[1])), file[2], 0o600))
	}
	run := func(command string, ca *testca.CA) {
		kubetest.Must(t, os.WriteFile(filepath.Join(folder, "corp-root.pem"), ca.CertPEM, 0o600))
		kubetest.Must(t, plane.Try("", "sh", "-c", `cd "$0" && `+strings.ReplaceAll(command, " --wait", ""), folder).Err)
	}
	workloads := func() string {
		return plane.Kubectl(t, "get", "deployments,daemonsets", "-n", kubetest.Release, "-o=jsonpath={.items[*].spec.template.spec.containers}")
	}

	for _, command := range commands {
		run(command, corp)
	}
	run("helm upgrade trustloom charts/trustloom -n trustloom --reuse-values --set 'approver.signerNames={kubernetes.io/kubelet-serving}'", corp)
	before := workloads()
	kubetest.Must(t, kubetest.Contains(before, `"approver"`, `"node-agent"`, "--injection-targets=image", "registry.example/trustloom"))

	next := testca.New("next root")
	run(commands[0], next)
	if after := workloads(); after != before {
		t.Errorf("installing again changed the containers from\n%s\nto\n%s", before, after)
	}
	if got := plane.Kubectl(t, "get", "trustbundle/default", "-o=jsonpath={.spec.sources[*].inline}"); got != strings.TrimSpace(string(next.CertPEM)) {
		t.Errorf("the bundle has %s, and not the new CA", got)
	}
}
