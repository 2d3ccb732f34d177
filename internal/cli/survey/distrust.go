package survey

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/cli/holders"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// distrusted collects what is known to trust a CA that is distrusted where it is.
type distrusted struct {
	finder *holders.Finder
	// byNamespace saves merging the lists of a namespace's bundles for each pod.
	byNamespace map[string]certs.Distrust
	// byAdvice groups the holders by what to do about them.
	byAdvice map[string]*holderGroup
}

type holderGroup struct {
	names   sets.Set[string]
	example string
}

// readDistrust does nothing in a cluster where no bundle distrusts anything.
func (s *survey) readDistrust(ctx context.Context) error {
	var all certs.Distrust
	for _, bundle := range s.scan.Bundles {
		all = all.With(trust.DistrustOf(bundle.Status.Distrusted))
	}
	if len(all) == 0 {
		return nil
	}
	finder, err := holders.NewFinder(ctx, s.scan)
	if err != nil {
		return err
	}
	finder.Wanted = func(ca *holders.CA) bool { return finder.StandsFor(ca, all) }
	s.distrusted = &distrusted{finder, map[string]certs.Distrust{}, map[string]*holderGroup{}}
	if s.nodeTrusts == nil {
		return nil
	}
	finder.NodeTrusts = s.nodeTrusts
	return finder.ReadInventory(ctx)
}

// outOfReach takes the place of advice for a pod that is only warned of.
const outOfReach = "out of reach"

func (s *survey) distrustIn(namespace string) certs.Distrust {
	list, known := s.distrusted.byNamespace[namespace]
	if n := s.scan.Namespaces[namespace]; !known && n != nil {
		list = n.Delivery.Distrust()
		s.distrusted.byNamespace[namespace] = list
	}
	return list
}

func (d *distrusted) add(list certs.Distrust, store holders.Store, holder, advice string) {
	for _, id := range store.CAs {
		ca := d.finder.CA(id)
		if !d.finder.StandsFor(ca, list) {
			continue
		}
		advice, isIssued := advice, !ca.IsCoveredBy(list)
		if isIssued && store.State == holders.Trusts && advice != outOfReach {
			advice = holders.AdviceOnIssued
		}
		if d.byAdvice[advice] == nil {
			verb, name := "has", fmt.Sprintf("%q (%.8s)", ca.Subject, ca.SHA256)
			if store.State == holders.UntilRestart {
				verb = "had, when it started,"
			}
			if isIssued {
				name = fmt.Sprintf("%q (%s), which that CA has issued,", ca.Subject, ca.SHA256)
			}
			d.byAdvice[advice] = &holderGroup{sets.New[string](), fmt.Sprintf("%s %s %s in %s", holder, verb, name, store.Path)}
		}
		d.byAdvice[advice].names.Insert(holder)
	}
}

func (s *survey) checkDistrustOf(ctx context.Context, pod *corev1.Pod) error {
	if s.distrusted == nil || len(s.distrustIn(pod.Namespace)) == 0 {
		return nil
	}
	// The scan reads them again while it waits for new pods.
	s.distrusted.finder.NodeTrusts = s.nodeTrusts
	containers, err := s.distrusted.finder.OfPod(ctx, pod)
	hasImageTarget := slices.Contains(policy.InjectedTargets(pod.Annotations), policy.TargetImage)
	for _, container := range containers {
		for _, store := range container.Stores {
			advice := "give the pod the target image and restart it, or take the CA out of its image"
			switch {
			case !s.scan.Namespaces[pod.Namespace].Delivery.Served || s.passesOver(pod.Namespace):
				advice = outOfReach
			case store.State == holders.UntilRestart || store.From != "":
				advice = s.command("restart")
			case hasImageTarget:
				advice = "if this lasts, the store is in a volume or a skipped container, or cannot be edited; take the CA out of it there"
			}
			s.distrusted.add(s.distrustIn(pod.Namespace), store, "pod "+pod.Namespace+"/"+pod.Name, advice)
		}
	}
	return err
}

// adviseOnDistrust comes after the pods, and adds the nodes and the outputs.
func (s *survey) adviseOnDistrust(ctx context.Context) error {
	d := s.distrusted
	if d == nil {
		return nil
	}
	err := d.finder.EachOutput(ctx, func(output holders.Holder, bundle string, store holders.Store) {
		list := s.distrustIn(output.Namespace)
		if i := slices.IndexFunc(s.scan.Bundles, func(b v1alpha1.TrustBundle) bool { return b.Name == bundle }); i >= 0 {
			list = list.With(trust.DistrustOf(s.scan.Bundles[i].Status.Distrusted))
		}
		if s.scan.Namespaces[output.Namespace] != nil && !s.passesOver(output.Namespace) {
			name := fmt.Sprintf("%s %s/%s", output.Kind, output.Namespace, output.Name)
			d.add(list, store, name, "if this lasts, no bundle updates that object any more; edit or delete it")
		}
	})
	if err == nil {
		err = s.IgnoreForbidden(d.finder.EachNode(ctx, s.checkDistrustOfNode), "the nodes' labels")
	}
	for _, advice := range slices.Sorted(maps.Keys(d.byAdvice)) {
		group := d.byAdvice[advice]
		others := ""
		if len(group.names) > 1 {
			others = fmt.Sprintf(", and so for %d more; trustloom inventory --ca lists them", len(group.names)-1)
		}
		if advice == outOfReach {
			s.warn(reason.DistrustedCAInUse, "a distrusted CA is still trusted in a namespace that is not injected, or is passed over: %s%s", group.example, others)
		} else {
			s.problem(reason.DistrustedCAInUse, advice, "a distrusted CA is still trusted: %s%s", group.example, others)
		}
	}
	for _, what := range d.finder.Gaps.Forbidden {
		s.forbidden(what)
	}
	if d.finder.NodeTrusts == nil || len(d.finder.Gaps.NotSeen) > 0 {
		s.notLookedAt("distrusted CAs in what trustloom inventory cannot see")
	}
	return err
}

func (s *survey) checkDistrustOfNode(node metav1.Object, stores []holders.Store) {
	for _, store := range stores {
		advice := "take the CA out of the node's own store, and out of the image that nodes are made from"
		if store.State == holders.UntilRestart {
			advice = "restart the node's container runtime, which reads the system store only at its start"
		}
		s.distrusted.add(trust.DistrustOnNode(s.scan.Bundles, node.GetLabels()), store, "node "+node.GetName(), advice)
	}
}
