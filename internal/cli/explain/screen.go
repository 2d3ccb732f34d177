package explain

import (
	"fmt"
	"strings"
	"time"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/cli/status"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/drift"
)

type screen struct{ strings.Builder }

// rows prints the title once, beside the first of its lines.
func (s *screen) rows(title string, lines ...string) {
	for _, line := range lines {
		cli.Linef(s, "%-13s %s", title, line)
		title = ""
	}
}

func (s *screen) findings(title string, findings ...policy.Finding) {
	var lines []string
	for _, finding := range findings {
		if lines = append(lines, finding.Message); finding.Hint != "" {
			lines = append(lines, "  fix: "+finding.Hint)
		}
	}
	s.rows(title, lines...)
}

// Screen gives the explanation for a person.
func (e *Explanation) Screen(now time.Time) string {
	var s screen
	s.rows("Pod", strings.TrimSuffix(fmt.Sprintf("%s/%s is %s: %s", e.Namespace, e.Name, e.State, e.Message), ": "))
	var cas []string
	for _, ca := range e.CAs {
		cas = append(cas, status.DescribeCA(ca, now))
	}
	if len(cas)+e.PublicRoots > 0 {
		s.rows("CAs", append(cas, cli.Count(e.PublicRoots, "public root"))...)
	}
	if d := e.Delivery; d != nil {
		s.rows("Delivery", strings.TrimSuffix(d.Kind+" "+strings.Join(d.Names, ", ")+", since "+d.Why, ", since "))
	}
	for _, c := range e.Containers {
		s.container(c)
	}
	s.WriteString("\n")
	s.findings("Never reached", e.NeverReached...)
	if e.Server != nil {
		s.server(e.Server)
	}
	s.WriteString("\n")
	s.rows("Not looked at", e.NotLookedAt...)
	s.rows("No permission", e.Forbidden...)
	return s.String()
}

func (s *screen) container(c drift.ContainerTrust) {
	s.WriteString("\n")
	s.rows("Container", c.Name)
	if len(c.Mounts) == 0 {
		s.rows("  Targets", "none, so it has only its image's CAs")
	} else {
		s.rows("  Targets", strings.Join(c.Targets, ", ")+", chosen by "+c.TargetsFrom)
		s.rows("  Mounts", c.Mounts...)
	}
	var variables []string
	for _, variable := range c.Variables {
		if variable.ValueFrom != nil {
			variables = append(variables, variable.Name+" from ConfigMap "+variable.ValueFrom.ConfigMapKeyRef.Name)
		} else {
			variables = append(variables, variable.Name+"="+variable.Value)
		}
	}
	s.rows("  Variables", variables...)
	if len(c.Pinned) > 0 {
		s.findings("  Pinned", policy.Finding{
			Message: fmt.Sprintf("%q are left alone, since they hold no list of public roots", c.Pinned),
			Hint:    "to add the CAs to one in the image, list it in trustloom.dev/merge-stores",
		})
	}
	s.findings("  Skipped", c.Skipped...)
	if c.StartedBeforeCAs {
		s.findings("  Started", policy.Finding{Message: "before the CAs last changed, and most programs read them only at start", Hint: "trustloom restart"})
	}
	s.findings("  Not reached", c.Unreached...)
}

func (s *screen) server(server *Server) {
	s.WriteString("\n")
	s.rows("Server", server.Address)
	var chain []string
	for _, link := range server.Chain {
		chain = append(chain, fmt.Sprintf("%q, issued by %q, expires %s", link.Subject, link.Issuer, link.NotAfter.UTC().Format(time.DateOnly)))
	}
	s.rows("  Sends", chain...)
	if server.Verified {
		s.rows("  Verified", fmt.Sprintf("yes, by %q among the pod's CAs, as Go verifies", server.Root))
		s.findings("  Refused by", server.RefusedBy...)
	} else {
		s.findings("  Verified", policy.Finding{Message: "no: " + server.Problem.Message, Hint: server.Problem.Hint})
	}
}
