package systemstore

import (
	"context"
	"encoding/pem"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
)

// retryPause is the wait before an update command that did not help is run again. After a slow run,
// the wait is slowPauses times that run's duration, because the agent applies no change while the command runs.
const retryPause, slowPauses = 40 * time.Second, 5

// Linux is a store that the node's own command builds from a folder with one file for each CA.
type Linux struct {
	Host *host.Host

	failure policy.Findings
	retryAt time.Time
}

// Installed returns the CAs in trustloom's files.
func (s *Linux) Installed() []certs.Certificate {
	family, unfit := familyOf(s.Host)
	if unfit != nil {
		return nil
	}
	files, _ := s.anchors(family)
	var cas []certs.Certificate
	for _, file := range files {
		content, _ := s.Host.Read(file)
		inFile, _ := certs.Read(file, content)
		cas = append(cas, inFile...)
	}
	return cas
}

// Sync implements Store.
func (s *Linux) Sync(ctx context.Context, want []certs.Certificate, journal *Journal, save func() error) (Change, policy.Findings) {
	family, unfit := familyOf(s.Host)
	if unfit != nil {
		if len(want) == 0 {
			return Change{}, nil
		}
		return Change{}, unfit
	}
	files, err := s.anchors(family)
	if err != nil {
		return Change{}, s.Host.Failed(family.Anchors, err)
	}
	if len(want)+len(files)+len(journal.Removing) == 0 && !journal.Stale {
		return Change{}, nil
	}

	wanted, trusted := fingerprints(want), s.bundled(family)
	_, missing := partition(wanted, trusted)
	unwritten := slices.DeleteFunc(slices.Clone(want), func(ca certs.Certificate) bool {
		content, _ := s.Host.Read(family.fileOf(ca))
		return string(content) == string(ca.PEM())
	})
	unwanted := slices.DeleteFunc(files, func(file string) bool {
		return slices.ContainsFunc(want, func(ca certs.Certificate) bool { return family.fileOf(ca) == file })
	})
	for _, hash := range trusted {
		if slices.Contains(unwanted, path.Join(family.Anchors, anchorName(hash)+family.Suffix)) {
			journal.Removing = union(journal.Removing, []string{hash})
		}
	}
	journal.Adding, _ = partition(union(journal.Adding, missing), wanted)
	_, journal.Removing = partition(journal.Removing, wanted)

	if filesDiffer := len(unwritten)+len(unwanted) > 0; !filesDiffer && !journal.Stale && len(missing) == 0 {
		s.failure = nil
	} else if filesDiffer || s.failure == nil || time.Now().After(s.retryAt) {
		began := time.Now()
		if s.failure = s.rebuild(ctx, family, unwritten, unwanted, journal, save); s.failure == nil {
			trusted = s.bundled(family)
			s.failure = verify(family, want, trusted)
		}
		s.retryAt = time.Now().Add(max(retryPause, slowPauses*time.Since(began)))
	}
	if s.failure != nil {
		return Change{}, s.failure
	}

	var change Change
	change.Added, journal.Adding = partition(journal.Adding, trusted)
	journal.Removing, change.Removed = partition(journal.Removing, trusted)
	var findings policy.Findings
	for _, hash := range journal.Removing {
		findings = append(findings, host.Warning(reason.StillTrusted,
			fmt.Sprintf("the CA with SHA-256 %s is still in %s, though trustloom's file for it is gone", hash, family.Bundle),
			"remove it where else it was installed, such as the node's image or the cloud provider's CA setting")...)
	}
	return change, findings
}

func (f Family) fileOf(ca certs.Certificate) string {
	return path.Join(f.Anchors, AnchorName(ca)+f.Suffix)
}

func (s *Linux) anchors(family Family) (files []string, err error) {
	names, err := s.Host.List(family.Anchors)
	for _, name := range names {
		if stem, ok := strings.CutSuffix(name, family.Suffix); ok && isAnchorName(stem) {
			files = append(files, path.Join(family.Anchors, name))
		}
	}
	return files, err
}

// bundled returns the SHA-256 of each CA in the system bundle. Like the bundle's clients it skips a damaged
// block, whereas certs.Read would refuse the whole file.
func (s *Linux) bundled(family Family) (hashes []string) {
	rest, _ := s.Host.Read(family.Bundle)
	for {
		var block *pem.Block
		if block, rest = pem.Decode(rest); block == nil {
			return hashes
		}
		hashes = append(hashes, certs.Certificate{Raw: block.Bytes}.SHA256())
	}
}
