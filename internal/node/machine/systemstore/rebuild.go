package systemstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
)

const (
	commandTimeout = 2 * time.Minute
	maxOutput      = 500
)

// rebuild changes trustloom's anchors and runs the update command.
func (s *Linux) rebuild(ctx context.Context, family Family, unwritten []certs.Certificate, unwanted []string, journal *Journal, save func() error) policy.Findings {
	if hidden := s.hiddenAnchor(family); hidden != nil {
		return hidden
	}
	interrupted := journal.Stale
	journal.Stale = true
	if err := save(); err != nil {
		return s.Host.Failed("the agent's state", err)
	}
	if changed, err := s.writeAnchors(family, unwritten, unwanted); err != nil {
		journal.Stale = interrupted || changed
		return s.Host.Failed(family.Anchors, err)
	}
	failure := s.update(ctx, family)
	// Debian's command appends to the partial bundle that a killed run has left.
	if failure == nil && interrupted {
		failure = s.update(ctx, family)
	}
	journal.Stale = failure != nil
	return failure
}

// hiddenAnchor looks for a CA whose link points to a folder that is not mounted in the agent's pod.
// The update command would see a broken link, and drop that CA from the store.
func (s *Linux) hiddenAnchor(family Family) policy.Findings {
	for _, folder := range []string{family.Anchors, family.links} {
		if folder == "" {
			continue
		}
		names, _ := s.Host.List(folder)
		for _, name := range names {
			link := path.Join(folder, name)
			resolved, err := s.Host.Resolve(link)
			home := path.Dir(path.Join("/", strings.TrimPrefix(resolved, s.Host.Root)))
			if err == nil && !strings.HasPrefix(home, "/etc/") && !strings.HasPrefix(home, "/usr/") && !s.Host.IsFolder(home) {
				return host.Failure(reason.UpdateFailed, fmt.Sprintf("%s leads to %s, which the agent cannot see, so an update would drop it from the store", link, home),
					"add that folder to the chart's nodeAgent.hostPaths.systemStore")
			}
		}
	}
	return nil
}

func (s *Linux) writeAnchors(family Family, unwritten []certs.Certificate, unwanted []string) (changed bool, err error) {
	for _, ca := range unwritten {
		if err := s.Host.Write(family.fileOf(ca), ca.PEM(), 0o644); err != nil {
			return changed, err
		}
		changed = true
	}
	// p11-kit reads every file in the folder, whatever its name.
	for _, file := range append(unwanted, path.Join(family.Anchors, host.TempName)) {
		if err := s.Host.Remove(file); err != nil {
			return changed, err
		}
		changed = true
	}
	return changed, s.removeDeadLinks(family)
}

// removeDeadLinks removes the links, by name and by subject hash, to anchors of trustloom's that are gone.
func (s *Linux) removeDeadLinks(family Family) error {
	if family.links == "" {
		return nil
	}
	names, err := s.Host.List(family.links)
	if err != nil {
		return err
	}
	for _, name := range names {
		link := path.Join(family.links, name)
		target := path.Base(s.Host.LinkTarget(link))
		if isAnchorName(strings.TrimSuffix(target, path.Ext(target))) && s.Host.Stat(link) == nil {
			if err := s.Host.Remove(link); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Linux) update(ctx context.Context, family Family) policy.Findings {
	i := slices.IndexFunc(CommandFolders, func(folder string) bool { return s.Host.Stat(path.Join(folder, family.Command)) != nil })
	if i < 0 {
		return host.Failure(reason.UpdateFailed, "the node has no "+family.Command, "install its ca-certificates package")
	}
	// Let the command finish even if the agent is asked to stop.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), commandTimeout)
	defer cancel()
	output, err := s.Host.Await(ctx, []string{path.Join(CommandFolders[i], family.Command)})
	if err == nil {
		return nil
	}
	lastWords := strings.ToValidUTF8(strings.TrimSpace(string(output[max(0, len(output)-maxOutput):])), "")
	if ctx.Err() != nil {
		return host.Failure(reason.UpdateTimedOut, fmt.Sprintf("%s was stopped after %s; it had printed %q", family.Command, commandTimeout, lastWords),
			"run it on the node to see which of its hooks hangs; if none does, give the node agent more CPU")
	}
	hint := "run it on the node; if it works there, add the folders that it writes to the chart's nodeAgent.hostPaths"
	if errors.Is(err, fs.ErrNotExist) {
		hint = "if the node's /lib64 is a folder and no link, as on SLES 15, add it to the chart's nodeAgent.hostPaths.programs"
	}
	return host.Failure(reason.UpdateFailed, fmt.Sprintf("%s failed (%v): %s", family.Command, err, lastWords), hint)
}

func verify(family Family, want []certs.Certificate, trusted []string) (findings policy.Findings) {
	for _, ca := range want {
		if slices.Contains(trusted, ca.SHA256()) {
			continue
		}
		hint := "check that the node does not distrust it, and that its update command reads " + family.Anchors
		if !ca.IsCA {
			hint = "it is not a CA, and some systems take only those: put its issuer in the bundle"
		}
		findings = append(findings, host.Failure(reason.UpdateFailed, fmt.Sprintf("%s is not in %s after %s", ca.Subject, family.Bundle, family.Command), hint)...)
	}
	return findings
}
