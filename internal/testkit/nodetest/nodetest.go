// Package nodetest makes a node out of a temporary folder, for tests. It runs none of the machine's programs.
package nodetest

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy"
)

// Node is a Host with helpers that fail the test.
type Node struct {
	*host.Host
	// Commands are those that the node was asked to run.
	Commands []string
	t        testing.TB
}

// New makes a node with these files. Content that starts with "-> " makes a link.
func New(t testing.TB, files map[string]string) *Node {
	n := &Node{Host: &host.Host{Root: t.TempDir()}, t: t}
	n.Run = func(_ context.Context, command []string) ([]byte, error) {
		return nil, fmt.Errorf("the test has no %s", command[0])
	}
	for name, content := range files {
		n.Put(name, content)
	}
	return n
}

func (n *Node) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

// Put writes a file or a link, as someone other than trustloom would.
func (n *Node) Put(name, content string) {
	n.t.Helper()
	file := filepath.Join(n.Root, name)
	n.must(os.MkdirAll(filepath.Dir(file), 0o755))
	if target, isLink := strings.CutPrefix(content, "-> "); isLink {
		n.must(os.Symlink(target, file))
	} else {
		n.must(os.WriteFile(file, []byte(content), 0o644))
	}
}

// Delete removes a file or a folder in the same way.
func (n *Node) Delete(name string) { n.must(os.RemoveAll(filepath.Join(n.Root, name))) }

// Text returns a file's content, or "" if there is none.
func (n *Node) Text(name string) string {
	content, _ := n.Read(name)
	return string(content)
}

// Files returns all files and links, in the form that New takes.
func (n *Node) Files() map[string]string {
	files := map[string]string{}
	n.must(filepath.WalkDir(n.Root, func(file string, entry fs.DirEntry, err error) error {
		name := strings.TrimPrefix(file, n.Root)
		if target := n.LinkTarget(name); target != "" {
			files[name] = "-> " + target
		} else if err == nil && !entry.IsDir() {
			files[name] = n.Text(name)
		}
		return err
	}))
	return files
}

// UpdateCommand gives the node a program that joins the files in anchors into bundle.
func (n *Node) UpdateCommand(program, anchors, bundle string) {
	n.Put(program, "")
	n.Run = func(_ context.Context, command []string) ([]byte, error) {
		n.Commands = append(n.Commands, strings.Join(command, " "))
		names, err := n.List(anchors)
		var all string
		for _, name := range names {
			if file := path.Join(anchors, name); file != bundle {
				all += n.Text(file)
			}
		}
		n.Put(bundle, all)
		return nil, err
	}
}

// Start makes a daemon appear in /proc, in place of any with the same pid.
func (n *Node) Start(pid, startTicks int, args ...string) {
	folder, program := fmt.Sprintf("/proc/%d/", pid), path.Base(args[0])
	n.Put(folder+"comm", program+"\n")
	n.Put(folder+"cmdline", strings.Join(args, "\x00")+"\x00")
	n.Put(folder+"status", fmt.Sprintf("Uid:\t0\t0\t0\t0\nNSpid:\t%d\n", pid))
	before, after := strings.Repeat(" 0", 18), strings.Repeat(" 0", 30)
	n.Put(folder+"stat", fmt.Sprintf("%d (%s) S%s %d%s\n", pid, program, before, startTicks, after))
}

// CA makes a root certificate.
func CA(name string, options ...testca.Option) certs.Certificate {
	read, err := certs.Read(name, testca.New(name, options...).CertPEM)
	if err != nil {
		panic(err)
	}
	return read[0]
}

// PEM gives certificates as a bundle's text.
func PEM(cas ...certs.Certificate) string { return string(certs.NewBundle(cas).PEM()) }

// Reasons joins the reasons of findings with spaces.
func Reasons(findings policy.Findings) string {
	reasons := make([]string, len(findings))
	for i, finding := range findings {
		reasons[i] = finding.Reason
	}
	return strings.Join(reasons, " ")
}
