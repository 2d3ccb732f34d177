package profile

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/policy/tlsprofile"
)

const helloTimeout = 10 * time.Second

// A probe offers whole ranges of IANA's registries, so that it also finds what it has no name for.
var (
	everyVersion = span(0x0300, tls.VersionTLS13) // From SSL 3.0.
	tls13Suites  = span(0x1301, 0x1305)
	olderSuites  = slices.Concat(span(0xc001, 0xc0b5), span(0xcca8, 0xccae), span(0x0001, 0x00c5))
	// Post-quantum groups, elliptic curves, and finite fields.
	everyGroup = slices.Concat(span(0x11eb, 0x11ed), span(0x0200, 0x0202), span(1, 33), span(256, 260))
)

func span(first, last uint16) (values []uint16) {
	for value := first; value <= last; value++ {
		values = append(values, value)
	}
	return values
}

// probeReport is what --probe prints as JSON.
type probeReport struct {
	Server  string                  `json:"server"`
	OK      bool                    `json:"ok"`
	Accepts []tlsprofile.Acceptance `json:"accepts"`
}

// Probe prints what the server at HOST:PORT accepts, and fails if the profile forbids any of it.
func Probe(ctx context.Context, console cli.Console, profile tlsprofile.Effective, address string, asJSON bool) error {
	host, port, err := net.SplitHostPort(address)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || host == "" {
		return cli.Usagef("--probe is %q, and must be HOST:PORT, as in node1:10250 or [fd00::1]:443", address)
	}
	p := &prober{address: address}
	if _, err := netip.ParseAddr(host); err != nil {
		p.serverName = strings.TrimSuffix(host, ".")
	}
	server, err := p.survey(ctx)
	if err != nil {
		return fmt.Errorf("probing %s: %w", cli.Printable(address), err)
	}

	report, forbidden := probeReport{Server: address, Accepts: server.Against(profile)}, 0
	for _, accepted := range report.Accepts {
		if accepted.Forbidden {
			forbidden++
		}
	}
	if report.OK = forbidden == 0; asJSON {
		err = console.WriteJSON(report)
	} else {
		err = writeProbeTable(console.Out, report, forbidden)
	}
	if err == nil && !report.OK {
		return cli.ErrReported
	}
	return err
}

func writeProbeTable(out io.Writer, report probeReport, forbidden int) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, accepted := range report.Accepts {
		verdict := "allowed"
		if accepted.Forbidden {
			verdict = "FORBIDDEN"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", verdict, accepted.Kind, accepted.Name)
	}
	fmt.Fprintf(table, "%s accepts these %d, and the profile forbids %d\n", cli.Printable(report.Server), len(report.Accepts), forbidden)
	return table.Flush()
}

// prober talks to one server, over one connection at a time.
type prober struct{ address, serverName string }

func (p *prober) survey(ctx context.Context) (server tlsprofile.Server, err error) {
	for _, version := range everyVersion {
		candidates := olderSuites
		if version == tls.VersionTLS13 {
			candidates = tls13Suites
		}
		var suitesWithGroup []uint16
		suites, err := findAll(candidates, func(suites []uint16) (uint16, error) {
			picked, err := p.ask(ctx, offer{version, suites, everyGroup})
			if picked.group != 0 {
				suitesWithGroup = append(suitesWithGroup, picked.suite)
			}
			return picked.suite, err
		})
		if err != nil {
			return server, err
		}
		var groups []uint16
		if len(suitesWithGroup) > 0 {
			groups, err = findAll(everyGroup, func(groups []uint16) (uint16, error) {
				picked, err := p.ask(ctx, offer{version, sortedSet(suitesWithGroup), groups})
				return picked.group, err
			})
		}
		if err != nil {
			return server, err
		}
		if len(suites) > 0 {
			server.Versions = append(server.Versions, version)
		}
		server.CipherSuites, server.Groups = sortedSet(server.CipherSuites, suites), sortedSet(server.Groups, groups)
	}
	if len(server.Versions) == 0 || server.Versions[0] == tls.VersionTLS13 && p.failsWholeHandshake(ctx, server) {
		return server, errors.New("it refused every handshake; check that it speaks TLS on this port, has a certificate, and serves this host name")
	}
	return server, nil
}

// failsWholeHandshake catches a server that has no certificate, such as a kubelet that awaits its first. It makes
// its choices for TLS 1.3 before it looks for one, and so would seem to have turned the older versions off.
func (p *prober) failsWholeHandshake(ctx context.Context, server tlsprofile.Server) bool {
	goHasGroup := slices.ContainsFunc(server.Groups, func(id uint16) bool { return !strings.HasPrefix(tls.CurveID(id).String(), "CurveID(") })
	if goHasSuite := server.CipherSuites[0] <= tls.TLS_CHACHA20_POLY1305_SHA256; !goHasGroup || !goHasSuite {
		return false
	}
	// Nothing is sent, and who the server is does not matter here.
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: helloTimeout}, Config: &tls.Config{InsecureSkipVerify: true}}
	connection, err := dialer.DialContext(ctx, "tcp", p.address)
	if err == nil {
		connection.Close()
	}
	return err != nil
}

func sortedSet(lists ...[]uint16) []uint16 {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

// findAll offers the candidates that the server has not yet picked, until it picks none of them.
func findAll(candidates []uint16, pick func(offered []uint16) (uint16, error)) (found []uint16, err error) {
	for rest := slices.Clone(candidates); len(rest) > 0; {
		picked, err := pick(rest)
		// Below TLS 1.3, a server may insist that the curve of its certificate is on offer too.
		if errors.Is(err, errRefused) && len(found) > 0 {
			picked, err = pick(slices.Concat(rest, found))
		}
		if err != nil && !errors.Is(err, errRefused) {
			return nil, err
		}
		i := slices.Index(rest, picked)
		if i < 0 {
			break
		}
		found, rest = append(found, picked), slices.Delete(rest, i, i+1)
	}
	return found, nil
}

// ask returns errRefused and no choice unless the server goes along with the offer's version.
func (p *prober) ask(ctx context.Context, proposed offer) (choice, error) {
	hello, err := proposed.record(p.serverName)
	if err != nil {
		return choice{}, err
	}
	connection, err := (&net.Dialer{Timeout: helloTimeout}).DialContext(ctx, "tcp", p.address)
	if err != nil {
		return choice{}, err
	}
	defer connection.Close()
	if err := connection.SetDeadline(time.Now().Add(helloTimeout)); err != nil {
		return choice{}, err
	}
	if _, err := connection.Write(hello); err != nil {
		return choice{}, err
	}
	switch picked, err := readChoice(connection); {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return choice{}, fmt.Errorf("it did not answer a hello for %s within %s", tls.VersionName(proposed.version), helloTimeout)
	case err != nil:
		return choice{}, err
	case picked.version != proposed.version:
		return choice{}, errRefused
	default:
		return picked, nil
	}
}
