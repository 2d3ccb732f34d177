package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/trustloom/trustloom/test/internal/process"
	"github.com/trustloom/trustloom/test/internal/releases"
)

var thisChart = process.InRepo("charts", "trustloom")

// standIn is set for every process that the tests start. If one of those ran the tests again, they would never end.
const standIn = "TRUSTLOOM_COMPAT_STAND_IN"

// TestMain lets the test binary stand in for trustloom, as a cobra program with one listed verb and one hidden one.
func TestMain(m *testing.M) {
	if os.Getenv(standIn) == "" {
		cobra.CheckErr(os.Setenv(standIn, "1"))
		os.Exit(m.Run())
	}
	root, status := &cobra.Command{Use: "trustloom"}, &cobra.Command{Use: "status", Run: func(*cobra.Command, []string) {}}
	status.Flags().Bool("wait", false, "")
	status.Flags().StringP("namespace", "n", "", "")
	webhook := &cobra.Command{Use: "webhook", Hidden: true, Run: status.Run}
	webhook.Flags().Int("port", 0, "")
	root.AddCommand(status, webhook)
	cobra.CheckErr(root.Execute())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFiles(t *testing.T, folder string, files map[string]string) string {
	t.Helper()
	for name, content := range files {
		file := filepath.Join(folder, name)
		must(t, os.MkdirAll(filepath.Dir(file), 0o755))
		must(t, os.WriteFile(file, []byte(content), 0o644))
	}
	return folder
}

func runIn(folder string, command ...string) process.Result {
	return process.Run("", append([]string{"sh", "-c", `cd "$0" && exec "$@"`, folder}, command...)...)
}

func TestEveryKindOfNameIsFound(t *testing.T) {
	names, err := namesOf(process.InRepo(), os.Args[0])
	must(t, err)
	for _, want := range []string{
		"trustloom status", "trustloom status --wait", "trustloom status -n", "trustloom webhook --port", "wake.podsPerSecond", "sources.secret.key",
		"Signer.v1alpha1.spec.secretName", "TrustBundle.v1alpha1.spec.sources.inline", "trustloom.dev/inject", "/validate/certificaterequests",
	} {
		if !slices.Contains(names, want) {
			t.Errorf("%q is not among the %d names", want, len(names))
		}
	}
	if slices.Contains(names, "trustloom controller") {
		t.Error("a hidden verb that the program lacks is among the names")
	}
}

func TestOnlyTheChangelogReleasesAName(t *testing.T) {
	shown := []string{"trustloom split", "trustloom split --out", "wake", "wake.rate", "wakeAll", "/mutate/pods"}
	present := []string{"/mutate/pods", "/mutate/new"}
	for changelog, want := range map[string][]string{
		"": {"trustloom split", "wake", "wakeAll"},
		"- Run `trustloom split` and set `wake`.":                   {"trustloom split", "wake", "wakeAll"},
		"- `wake.rate` is gone.":                                    {"trustloom split", "wake", "wakeAll"},
		"- `wake` is gone.":                                         {"trustloom split", "wakeAll"},
		"- `wake` is gone, and `trustloom split` is\r\n  gone too.": {"wakeAll"},
	} {
		if got := lostNames(shown, present, changelog); !slices.Equal(got, want) {
			t.Errorf("with the changelog %q it misses %q, want %q", changelog, got, want)
		}
	}
}

func TestATemplateMustCopeWithoutANewValue(t *testing.T) {
	for template, wantFailure := range map[string]bool{
		`# {{ (.Values.future).enabled }}`:                                        false,
		`# {{ .Values.future.enabled }}`:                                          true,
		`# {{ if .Values.nodeAgent.enabled }}{{ .Values.future.enabled }}{{end}}`: true,
	} {
		chart := t.TempDir()
		must(t, os.CopyFS(chart, os.DirFS(thisChart)))
		writeFiles(t, chart, map[string]string{"values.yaml": "future: {enabled: true}", "templates/future.yaml": template})
		if err := renderWithReusedValues(thisChart, chart); (err != nil) != wantFailure {
			t.Errorf("the template %s gave %v", template, err)
		}
	}
}

// A route that all-features.yaml does not turn on would go unguarded.
func TestEveryDocumentedRouteIsRendered(t *testing.T) {
	routes, err := releases.Routes(thisChart)
	must(t, err)
	reference, err := os.ReadFile(process.InRepo("docs", "reference.md"))
	must(t, err)
	documented := regexp.MustCompile(`/(mutate|validate)/[a-z-]+`).FindAllString(string(reference), -1)
	if documented = slices.Compact(slices.Sorted(slices.Values(documented))); !slices.Equal(documented, routes) {
		t.Errorf("docs/reference.md has the routes %q, and the chart with test/internal/releases/all-features.yaml has %q", documented, routes)
	}
}

func TestAMissingReleaseNamesTheFix(t *testing.T) {
	origin := writeFiles(t, t.TempDir(), map[string]string{"test/compat/releases.txt": strings.Repeat("1", 40) + "\n"})
	shallow := t.TempDir()
	must(t, runIn(origin, "sh", "-ec", `git init; git add .
		for n in 1 2; do git -c user.name=test -c user.email=test@example.com commit --no-gpg-sign --allow-empty -m $n; done
		git clone --depth=1 "file://$PWD" "$0"`, shallow).Err)
	for clone, fix := range map[string]string{origin: "correct that line", shallow: "git fetch --unshallow"} {
		if result := runIn(clone, process.InRepo("test", "scripts", "build-releases.sh")); result.Err == nil || !strings.Contains(result.Stderr, fix) {
			t.Errorf("got %v, want a failure with %q", result.Err, fix)
		}
	}
}
