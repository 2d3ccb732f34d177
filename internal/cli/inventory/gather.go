// Package inventory is the verb that lists which CAs a cluster trusts, and who trusts one of them.
package inventory

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/cli/holders"
	"github.com/trustloom/trustloom/internal/cli/survey"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/rollout"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// agentPatience is for the agent to read a new container's stores, and for its next report.
const agentPatience = 15 * time.Second

// Unseen is what a result says nothing about. It is part of the JSON, so fields may only be added.
type Unseen struct {
	NotSeen []holders.Gap `json:"notSeen"`
	// Forbidden names what is left out for lack of permission.
	Forbidden []string `json:"forbidden"`
}

// holder is a container of a workload, a namespace, an output or a node.
type holder struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Container string `json:"container,omitempty"`
	Image     string `json:"image,omitempty"`
}

// census is one pass over all that may trust a CA.
type census struct {
	*holders.Finder
	scan *rollout.Scanner
}

func newCensus(ctx context.Context, c client.Client, options survey.Options) (*census, error) {
	scan, err := survey.OpenCluster(ctx, c, options)
	if err != nil {
		return nil, err
	}
	finder, err := holders.NewFinder(ctx, scan)
	if err != nil {
		return nil, err
	}
	p := &census{finder, scan}
	return p, p.readNodeTrusts(ctx)
}

func (p *census) readNodeTrusts(ctx context.Context) error {
	reports, names := map[string]*v1alpha1.NodeTrust{}, map[string]string{}
	err := kube.Each(ctx, p.scan.Client, &v1alpha1.NodeTrustList{}, func(report *v1alpha1.NodeTrust) error {
		// Decoding leaves spare room in the list, and a copy of an inventory's name for each container.
		report.Status.Containers = slices.Clone(report.Status.Containers)
		for i := range report.Status.Containers {
			name := &report.Status.Containers[i].Inventory
			*name = cmp.Or(names[*name], *name)
			names[*name] = *name
		}
		reports[report.Name] = report
		return nil
	})
	if err == nil {
		p.NodeTrusts = reports
	}
	return p.Gaps.IgnoreForbidden(err, holders.AgentReports)
}

// each visits every store that has a wanted CA: those of pods, of namespaces that have no pod yet, of outputs and of nodes.
func (p *census) each(ctx context.Context, visit func(holder, []holders.Store)) error {
	if p.scan.Namespace == "" {
		if err := p.ReadInventory(ctx); err != nil {
			return err
		}
	}
	if err := p.eachPod(ctx, visit); err != nil {
		return fmt.Errorf("reading the pods: %w", err)
	}
	for _, namespace := range slices.Sorted(maps.Keys(p.scan.Namespaces)) {
		visit(holder{Kind: "Namespace", Name: namespace}, p.OfNewPods(namespace))
	}
	outputs, err := p.Outputs(ctx)
	for _, output := range outputs {
		visit(holder{Kind: output.Kind, Namespace: output.Namespace, Name: output.Name}, []holders.Store{output.Store})
	}
	if err != nil || p.scan.Namespace != "" || p.NodeTrusts == nil {
		return err
	}
	return p.Gaps.IgnoreForbidden(kube.Each(ctx, p.scan.Client, kube.MetadataList("Node"), func(node *metav1.PartialObjectMetadata) error {
		stores, err := p.OfNode(ctx, node.Name)
		visit(holder{Kind: "Node", Name: node.Name}, stores)
		return err
	}), "the nodes")
}

// eachPod comes to the newest pods last, and gives their nodes' agents some time to report them.
func (p *census) eachPod(ctx context.Context, visit func(holder, []holders.Store)) error {
	var unreported []*corev1.Pod
	mayWait := true
	look := func(pod *corev1.Pod) error {
		if mayWait && p.AwaitsReport(ctx, pod) {
			unreported = append(unreported, pod.DeepCopy())
			return nil
		}
		containers, err := p.OfPod(ctx, pod)
		kind, name := holders.WorkloadOf(pod)
		for _, container := range containers {
			visit(holder{kind, pod.Namespace, name, container.Name, container.Image}, container.Stores)
		}
		return err
	}
	err := p.scan.EachPod(ctx, look)
	for giveUp := time.Now().Add(agentPatience); len(unreported) > 0 && err == nil; {
		time.Sleep(time.Second)
		pods := unreported
		unreported, mayWait = nil, time.Now().Before(giveUp)
		err = p.readNodeTrusts(ctx)
		for i := 0; i < len(pods) && err == nil; i++ {
			err = look(pods[i])
		}
	}
	return err
}

func (p *census) unseen() Unseen {
	return Unseen{p.Gaps.List(), append([]string{}, p.Gaps.Forbidden...)}
}
