package inventory

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"path"
	"regexp"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/cli/holders"
	"github.com/trustloom/trustloom/internal/kube"
)

// CSV is the further format of this verb.
const CSV cli.Format = "csv"

// Result is a List or a Search.
type Result interface {
	// Screen gives it for a person.
	Screen() string
	records() [][]string
	notes() []string
}

// Write prints a result. CSV has no place for what was not seen, so that goes to the diagnostics.
func Write(console cli.Console, format cli.Format, result Result) error {
	if format != CSV {
		return console.Write(format, result, result.Screen)
	}
	records := result.records()
	for _, record := range records {
		for i, cell := range record {
			record[i] = formulaStart.ReplaceAllString(cli.Printable(cell), "$1'$2")
		}
	}
	for _, note := range result.notes() {
		console.Notef("%s", note)
	}
	return csv.NewWriter(console.Out).WriteAll(records)
}

// formulaStart matches where a spreadsheet would take text for a formula. Some split a line at semicolons.
var formulaStart = regexp.MustCompile(`(^|;)([\s"]*[=+@-])`)

func screenOf(rows [][]string, notes []string) string {
	var screen strings.Builder
	if len(rows) > 1 {
		table := tabwriter.NewWriter(&screen, 0, 0, 2, ' ', 0)
		for _, row := range rows {
			for i := range row {
				row[i] = cli.Printable(row[i])
			}
			fmt.Fprintln(table, strings.Join(row, "\t"))
		}
		_ = table.Flush() // A Builder cannot fail.
		screen.WriteString("\n")
	}
	for _, note := range notes {
		cli.Linef(&screen, "%s", note)
	}
	return screen.String()
}

func notesOn(gaps holders.Gaps) (notes []string) {
	for _, gap := range gaps.NotSeen {
		notes = append(notes, fmt.Sprintf("Not seen: %s (%d), such as %s", gap.What, gap.Count, gap.Examples[0]))
	}
	if len(gaps.Forbidden) > 0 {
		notes = append(notes, "Not seen, for lack of permission: "+strings.Join(gaps.Forbidden, "; "))
	}
	return notes
}

// Screen implements Result.
func (l *List) Screen() string {
	rows := [][]string{{"SUBJECT", "EXPIRES", "WORKLOADS", "NODES", "FROM", "SHA256"}}
	for _, ca := range l.CAs {
		expires, from := "unknown", kube.Shorten(strings.Join(ca.From[:min(len(ca.From), 2)], ", "), 80)
		if ca.NotAfter != nil {
			expires = strings.TrimSpace(ca.NotAfter.UTC().Format(time.DateOnly) + " " + strings.ToUpper(ca.Expiry))
		}
		if more := len(ca.From) - 2; more > 0 {
			from += fmt.Sprintf(" and %d more", more)
		}
		subject := kube.Shorten(cmp.Or(ca.Subject, "(no longer in the cluster)"), 60)
		rows = append(rows, []string{subject, expires, fmt.Sprint(ca.Workloads), fmt.Sprint(ca.Nodes), from, ca.SHA256})
	}
	summary := cli.Count(len(l.CAs), "CA") + " beyond today's public roots. To see who trusts one: trustloom inventory --ca SHA256"
	return screenOf(rows, append([]string{summary}, l.notes()...))
}

func (l *List) notes() []string { return notesOn(l.Gaps) }

func (l *List) records() [][]string {
	records := [][]string{{"subject", "sha256", "notAfter", "expiry", "from", "workloads", "nodes"}}
	for _, ca := range l.CAs {
		notAfter := ""
		if ca.NotAfter != nil {
			notAfter = ca.NotAfter.UTC().Format(time.RFC3339)
		}
		records = append(records, []string{ca.Subject, ca.SHA256, notAfter, ca.Expiry, strings.Join(ca.From, ", "), fmt.Sprint(ca.Workloads), fmt.Sprint(ca.Nodes)})
	}
	return records
}

var stateWords = map[holders.State]string{
	holders.Trusts: "yes", holders.UntilRestart: "until it restarts", holders.MayUntilRestart: "maybe, until it restarts",
}

// Screen implements Result.
func (s *Search) Screen() string {
	rows := [][]string{{"KIND", "NAME", "CONTAINER", "IMAGE", "PODS", "TRUSTS", "SHA256", "STORE"}}
	for _, h := range s.Holders {
		row := []string{h.Kind, path.Join(h.Namespace, h.Name), h.Container, kube.Shorten(h.Image, 120), "", stateWords[h.State], fmt.Sprintf("%.8s", h.SHA256)}
		if h.Pods > 0 {
			row[4] = fmt.Sprint(h.Pods)
		}
		for _, store := range h.Stores {
			rows, row = append(rows, append(row, store)), make([]string, len(row))
		}
	}
	return screenOf(rows, s.notes())
}

func (s *Search) notes() (notes []string) {
	for _, ca := range s.CAs {
		if ca.KeySHA256 == "" {
			notes = append(notes, fmt.Sprintf("No certificate in the cluster has the fingerprint %s. Check it, or give the file, which also finds others with its key.", ca.SHA256))
		}
	}
	what := cli.Count(len(s.CAs), "CA")
	if len(s.CAs) == 1 {
		what = fmt.Sprintf("%s (%s)", cmp.Or(s.CAs[0].Subject, "that CA"), s.CAs[0].SHA256)
	}
	if len(s.Holders) == 0 {
		notes = append(notes, "Nothing that was seen trusts "+what+".")
	} else {
		notes = append(notes, "Still trusted: "+what+".")
	}
	for _, issued := range s.Issued {
		notes = append(notes, fmt.Sprintf("It has issued %s (%s), which many clients trust by itself.", issued.Subject, issued.SHA256))
	}
	if s.holdsIssued {
		notes = append(notes, "Next: "+holders.AdviceOnIssued+".")
	}
	if s.isPublic {
		notes = append(notes, "Not seen: public roots that are compiled into programs, as in Node.js, Deno, Bun and some Rust programs")
	}
	return append(notes, notesOn(s.Gaps)...)
}

func (s *Search) records() [][]string {
	records := [][]string{{"kind", "namespace", "name", "container", "image", "pods", "state", "sha256", "store"}}
	for _, h := range s.Holders {
		for _, store := range h.Stores {
			records = append(records, []string{h.Kind, h.Namespace, h.Name, h.Container, h.Image, fmt.Sprint(h.Pods), string(h.State), h.SHA256, store})
		}
	}
	return records
}
