// Package offline gives admission's answers with no cluster, for the verbs check and inject.
// It builds the facts of a cluster from flags and files, and internal/review applies the rules.
package offline

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/cli/manifest"
	"github.com/trustloom/trustloom/internal/kubejson"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/review"
	"github.com/trustloom/trustloom/policy"
)

// Cluster is what the command line says of the cluster that the files are meant for.
type Cluster struct {
	Settings policy.Settings
	// SignerNames is nil if they are not known.
	SignerNames []string
	// Annotations are KEY=VALUE, and count as if every namespace had them.
	Annotations []string
	NodesPath   string
	// Namespace is that of the objects that name none.
	Namespace string
}

// fileCluster holds the objects of the files as a cluster would store them, and reviews objects against those.
type fileCluster struct {
	Cluster
	files    *review.Snapshot
	reviewer *review.Reviewer
}

var nodeKind = schema.GroupKind{Kind: "Node"}

func newFileCluster(ctx context.Context, console cli.Console, cluster Cluster, objects []*manifest.Object) (*fileCluster, error) {
	annotations, err := cluster.parseAnnotations()
	if err != nil {
		return nil, err
	}
	nodes, err := readNodes(console, cluster.NodesPath)
	if err != nil {
		return nil, err
	}
	s := &fileCluster{Cluster: cluster, files: review.NewSnapshot()}
	for _, object := range slices.Concat(nodes, objects) {
		// Of two Signers for one name the first wins, so each is stored only once it has been reviewed.
		if object.GroupKind() != review.SignerKind {
			s.store(object)
		}
	}
	s.reviewer, err = review.ForFiles(ctx, s.files, cluster.Settings, cluster.SignerNames, annotations)
	return s, err
}

func (c Cluster) parseAnnotations() (map[string]string, error) {
	annotations := map[string]string{}
	for _, flag := range c.Annotations {
		key, value, found := strings.Cut(flag, "=")
		if !found {
			return nil, cli.Usagef("--annotation %q has no value; write KEY=VALUE, as in targets=env,java", flag)
		}
		if !strings.Contains(key, "/") {
			key = "trustloom.dev/" + key
		}
		annotations[key] = value
	}
	if findings := policy.CheckNamespace(metav1.ObjectMeta{Annotations: annotations}, nil, c.Settings); findings.Refused() {
		return nil, fmt.Errorf("--annotation: %s", findings)
	}
	return annotations, nil
}

func readNodes(console cli.Console, path string) ([]*manifest.Object, error) {
	if path == "" {
		return nil, nil
	}
	file, err := console.ReadManifest(path)
	if err != nil {
		return nil, err
	}
	nodes := slices.DeleteFunc(file.Objects, func(object *manifest.Object) bool { return object.GroupKind() != nodeKind })
	if len(nodes) == 0 {
		return nil, fmt.Errorf("%s: holds no Node; make it with kubectl get nodes -o yaml", file.Name)
	}
	for _, node := range nodes {
		if _, err := kubejson.Decode[corev1.Node](node.Kind, node.JSON); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", node.File, node.Line, err)
		}
	}
	return nodes, nil
}

// namespaceOf is empty for an object that leaves its namespace to kubectl.
func (s *fileCluster) namespaceOf(object *manifest.Object) string {
	return cmp.Or(object.Namespace, s.Namespace)
}

func (s *fileCluster) store(object *manifest.Object) {
	key := client.ObjectKey{Name: object.Name}
	switch object.GroupKind() {
	case review.ConfigMapKind, review.SecretKind:
		key.Namespace = s.namespaceOf(object)
	case schema.GroupKind{Kind: "Service"}:
		key.Namespace = cmp.Or(object.Namespace, metav1.NamespaceDefault)
	}
	s.files.Add(object.GroupKind(), key, s.asStored(object))
}

// asStored returns the object's JSON with the defaults that kubectl and the API server would fill in.
func (s *fileCluster) asStored(object *manifest.Object) []byte {
	filled := fmt.Appendf(nil, `{"apiVersion": %q, "kind": %q, "metadata": {}}`, object.APIVersion, object.Kind)
	switch object.GroupKind() {
	case review.NamespaceKind:
		filled = fmt.Appendf(nil, `{"metadata": {"labels": {%q: %q}}}`, corev1.LabelMetadataName, object.Name)
	case review.CertificateRequestKind:
		filled = fmt.Appendf(nil, `{"metadata": {"namespace": %q}}`, s.namespaceOf(object))
	}
	stored, err := jsonpatch.MergePatch(object.JSON, filled)
	if err != nil {
		// Only a name that no object can have leads here, and the rule may still have something to say.
		return object.JSON
	}
	return stored
}

// review returns review.ErrNoRule for an object that trustloom has nothing to say about.
func (s *fileCluster) review(ctx context.Context, object *manifest.Object) (review.Verdict, error) {
	verdict, err := s.reviewer.Review(ctx, review.Request{Kind: object.GroupKind(), Namespace: s.namespaceOf(object), Object: s.asStored(object)})
	if object.GroupKind() == review.SignerKind && !verdict.Findings.Refused() {
		s.store(object)
	}
	return verdict, err
}

// invalid is the finding for an object that a rule could not decode.
func invalid(err error) policy.Findings {
	return policy.Findings{{
		Severity: policy.Refusal, Reason: reason.Invalid, Message: err.Error(),
		Hint: "the API server would refuse it too; put quotes around values such as true and 8080",
	}}
}
