package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

const repository = "../.."

// pages returns the text of every Markdown file, by its path.
func pages(t *testing.T) map[string]string { return files(t, ".md") }

// files returns the text of every file with one of these extensions, by its path.
func files(t *testing.T, extensions ...string) map[string]string {
	found := map[string]string{}
	err := filepath.WalkDir(repository, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && slices.Contains([]string{".git", ".build", ".tools", "testdata"}, entry.Name()) {
			return filepath.SkipDir
		} else if err != nil || !slices.Contains(extensions, filepath.Ext(path)) {
			return err
		}
		text, err := os.ReadFile(path)
		found[path] = string(text)
		return err
	})
	if err != nil || len(found) == 0 {
		t.Fatalf("found %d files: %v", len(found), err)
	}
	return found
}

func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

var fenced = regexp.MustCompile("(?s)```.*?```")

// codeIn returns a page's code spans, and the lines of its code blocks with continued lines joined.
func codeIn(page string) (spans, lines []string) {
	for _, block := range fenced.FindAllString(page, -1) {
		lines = append(lines, strings.Split(strings.ReplaceAll(block, "\\\n", " "), "\n")...)
	}
	return captures("`([^`]+)`", fenced.ReplaceAllString(page, "")), lines
}

// anchorsIn spells a page's headings as GitHub does in a link.
func anchorsIn(page string) (anchors []string) {
	for _, heading := range captures(`(?m)^#+ (.*)$`, fenced.ReplaceAllString(page, "")) {
		anchors = append(anchors, strings.ReplaceAll(regexp.MustCompile(`[^\w\- ]`).ReplaceAllString(strings.ToLower(heading), ""), " ", "-"))
	}
	return anchors
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	all, linked := pages(t), map[string]bool{}
	for path, page := range all {
		for _, link := range captures(`\]\(([^):]+)\)`, fenced.ReplaceAllString(page, "")) {
			file, anchor, _ := strings.Cut(link, "#")
			target := path
			if file != "" {
				target = filepath.Join(filepath.Dir(path), file)
				linked[target] = true
			}
			if _, err := os.Stat(target); err != nil || anchor != "" && !slices.Contains(anchorsIn(all[target]), anchor) {
				t.Errorf("%s links to %s, which is not there", path, link)
			}
		}
	}
	for path := range all {
		if strings.Contains(path, "/docs/") && !linked[path] {
			t.Errorf("no page links to %s", path)
		}
	}
}

// othersFlags are those of other programs that the docs name outside of a command.
var othersFlags = strings.Fields(`--config-dir --node-taints --node-init-taints --reuse-values --reset-then-reuse-values --set --set-file --set-json --force-conflicts --server-side
	--admission-control-config-file --patches --discovery-token-ca-cert-hash --tls-min-version --tls-cipher-suites --include-crds --api-versions
	--cluster-signing --cluster-signing-duration --root-ca-file --client-ca-file --requestheader-client-ca-file --kubelet-certificate-authority
	--controllers --bootstrap-kubeconfig --tracing-config-file --provider-regex --provider-ip-prefixes --max-expiration-sec
	--bypass-dns-resolution --bypass-hostname-check --allowed-dns-names --ignore-non-system-node --leader-election`)

func TestEveryFlagInTheDocsExists(t *testing.T) {
	verbs := newRootCommand().Commands()
	has := func(flag string) func(*cobra.Command) bool {
		return func(verb *cobra.Command) bool {
			return flag == "--help" || flag == "--version" || verb.Flags().Lookup(flag[2:]) != nil
		}
	}
	all := pages(t)
	for _, verb := range verbs {
		if !strings.Contains(verb.Example, "trustloom "+verb.Name()) {
			t.Errorf("%s has no example", verb.Name())
		}
		all["the help of "+verb.Name()] = "```\n" + verb.Example + "\n```"
	}
	for path, page := range all {
		spans, lines := codeIn(page)
		for _, code := range append(lines, spans...) {
			// A command ends where another begins.
			for _, command := range captures(`(?:^|[|&(;$] *|^ +|^kubectl )trustloom ([a-z][a-z-]+[^|&;)#]*)`, code) {
				name := strings.Fields(command)[0]
				i := slices.IndexFunc(verbs, func(verb *cobra.Command) bool { return verb.Name() == name })
				if i < 0 {
					t.Errorf("%s names the verb %s", path, name)
					continue
				}
				for _, flag := range captures(`[ \[](--[a-z][a-z-]*)`, command) {
					if !has(flag)(verbs[i]) {
						t.Errorf("%s gives %s the flag %s", path, name, flag)
					}
				}
			}
		}
		for _, span := range spans {
			for _, flag := range captures(`^(--[a-z][a-z-]*[a-z])(?:[ =]|$)`, span) {
				if !slices.ContainsFunc(verbs, has(flag)) && !slices.Contains(othersFlags, flag) {
					t.Errorf("%s names the flag %s; if it is another program's, add it to othersFlags", path, flag)
				}
			}
		}
	}
}

// Once it is given any value, helm upgrade forgets all that it is not given, unless it is told to reuse them.
func TestEveryUpgradeThatWeAdviseKeepsTheSettings(t *testing.T) {
	check := func(path, advice string) {
		if !strings.Contains(advice, "reuse-values") {
			t.Errorf("%s has an upgrade that can drop settings: %s", path, advice)
		}
	}
	for path, page := range pages(t) {
		spans, lines := codeIn(page)
		// A span with nothing but the verb names the command, and is not one to run.
		for _, command := range captures(`(helm upgrade .+)`, strings.Join(append(lines, spans...), "\n")) {
			check(path, command)
		}
	}
	for path, text := range files(t, ".go", ".txt", ".tpl", ".yaml") {
		if strings.HasSuffix(path, "_test.go") || strings.HasPrefix(filepath.ToSlash(path), repository+"/test/") {
			continue
		}
		for _, message := range captures(`((?:helm upgrade|upgrade with --).*)`, text) {
			check(path, message)
		}
	}
}
