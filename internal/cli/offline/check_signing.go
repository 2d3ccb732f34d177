package offline

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/cli/manifest"
	"github.com/trustloom/trustloom/internal/kubejson"
	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/review"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/signing"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// SigningOptions name files that must pass the rule for signing certificates.
type SigningOptions struct {
	CertPath, KeyPath string
	// Root is the folder that holds a node's file system. The paths in a pod's signing flags are read below it.
	Root string
}

// readSigningCert judges the file of --signing-cert. If that is a manifest, it returns the objects
// in it that have the signing role.
func (c *checker) readSigningCert() ([]*manifest.Object, error) {
	options := c.Signing
	if info, err := os.Stat(options.Root); options.Root != "" && (err != nil || !info.IsDir()) {
		return nil, cli.Usagef("--root %s is not a folder", cli.Printable(options.Root))
	}
	if options.CertPath == "" {
		return nil, nil
	}
	files, err := c.console.ReadSigningFiles(options.CertPath, options.KeyPath)
	var objects []*manifest.Object
	if err == nil && manifest.Recognize(files.Cert) {
		objects, err = readSigningObjects(files.CertName, files.Cert)
	} else if err == nil {
		ca, findings := files.Check(c.now)
		result := checkResult{File: files.CertName}
		if ca != nil {
			result = newCertificateResult(files.CertName, ca.Certificate, c.now)
		}
		result.Findings = findings
		c.report.add(result)
	}
	if err != nil {
		c.report.addError(files.CertName, err)
	}
	return objects, nil
}

func readSigningObjects(name string, data []byte) ([]*manifest.Object, error) {
	file, err := manifest.Read(name, data)
	if err != nil {
		return nil, err
	}
	objects := slices.DeleteFunc(file.Objects, func(object *manifest.Object) bool {
		metadata, _ := kubejson.Decode[metav1.PartialObjectMetadata](object.Kind, object.JSON)
		flags, findings := signingFlagsOf(object)
		holdsFiles := object.GroupKind() == review.SecretKind || object.GroupKind() == review.ConfigMapKind
		labelled := holdsFiles && metadata.Labels[v1alpha1.LabelSigningCert] == "true"
		return !labelled && len(flags)+len(findings) == 0
	})
	if len(objects) == 0 {
		err = &cli.InputError{Name: name, Cause: "nothing in this manifest has the signing role",
			Hint: "give a certificate file, a pod with --cluster-signing-cert-file, or an object labelled " + v1alpha1.LabelSigningCert + "=true"}
	}
	return objects, err
}

func signingFlagsOf(object *manifest.Object) ([]signing.Flag, policy.Findings) {
	if object.GroupKind() != review.PodKind {
		return nil, nil
	}
	// The rule for pods reports one that is not valid.
	pod, _ := kubejson.Decode[corev1.Pod](object.Kind, object.JSON)
	return signing.Flags(pod.Spec)
}

// followSigningFlags judges the files that a kube-controller-manager pod signs with. Admission never
// sees them, since they are on a node.
func (c *checker) followSigningFlags(object *manifest.Object) policy.Findings {
	flags, findings := signingFlagsOf(object)
	for _, flag := range flags {
		findings = append(findings, policy.Prefixed(flag.Name, c.judgeSigningFlag(flag))...)
	}
	return findings
}

func (c *checker) judgeSigningFlag(flag signing.Flag) (findings policy.Findings) {
	if c.Signing.Root == "" {
		return policy.Findings{{Severity: policy.Warning, Reason: reason.NotFollowed, Message: flag.CertPath + " was not checked", Hint: "give --root, which is / on the node itself"}}
	}
	unreadable := func(err error) policy.Findings {
		return policy.Findings{{Severity: policy.Refusal, Reason: reason.Unreadable, Message: err.Error()}}
	}
	var files signing.Files
	var err error
	if files.CertName, files.Cert, err = c.readOnNode(flag.CertPath); err != nil {
		return unreadable(err)
	}
	if flag.KeyPath != "" {
		if files.KeyName, files.Key, err = c.readOnNode(flag.KeyPath); err != nil {
			files.KeyName, findings = "", unreadable(err)
		}
	}
	_, problems := files.Check(c.now)
	findings = append(findings, problems...)
	for _, name := range slices.Sorted(maps.Keys(flag.TrustPaths)) {
		if node := c.Signing.node(); os.SameFile(node.Stat(flag.CertPath), node.Stat(flag.TrustPaths[name])) {
			findings = append(findings, policy.Finding{
				Severity: policy.Warning, Reason: reason.SharedWithTrustBundle, Hint: "give each role its own file with 'trustloom split'",
				Message: fmt.Sprintf("%s is also the trust bundle of %s, so adding a CA to it will stop kube-controller-manager", flag.CertPath, name),
			})
		}
	}
	return findings
}

// node returns the file system below Root. It resolves absolute links within Root too.
func (o SigningOptions) node() *host.Host {
	root := filepath.Clean(o.Root)
	if !filepath.IsLocal(root) {
		// A Host takes no root with "..". Abs fails only without a working directory, where Root was not found either.
		root, _ = filepath.Abs(root)
	}
	return host.New(root)
}

func (c *checker) readOnNode(nodePath string) (name string, data []byte, err error) {
	path, err := c.Signing.node().Resolve(nodePath)
	if err != nil {
		return "", nil, err
	}
	return c.console.Read(path)
}
