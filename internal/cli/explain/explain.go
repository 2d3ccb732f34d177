// Package explain says what one pod has of the CAs, and why a client in it may still fail.
package explain

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/cli/survey"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/drift"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const imagesOwnCAs = "the CAs that the images themselves have"

// Explanation is what explain -o json prints, so fields may only be added.
type Explanation struct {
	Namespace        string `json:"namespace"`
	Name             string `json:"name"`
	drift.PodVerdict `json:",inline"`
	// Delivery is nil for a pod that has no mount.
	Delivery *Delivery `json:"delivery,omitempty"`
	// CAs and PublicRoots are in the pod's files, and so in each container that has a mount.
	CAs         []v1alpha1.CAStatus    `json:"cas"`
	PublicRoots int                    `json:"publicRoots"`
	Containers  []drift.ContainerTrust `json:"containers"`
	// NeverReached are the clients that no target reaches.
	NeverReached policy.Findings `json:"neverReached"`
	Server       *Server         `json:"server,omitempty"`
	// NotLookedAt and Forbidden are as in a report of status.
	NotLookedAt []string `json:"notLookedAt"`
	Forbidden   []string `json:"forbidden"`
}

// Pod explains a pod of options.Namespace, or one of a workload's. server is HOST:PORT, or empty.
// Of a workload's pods it takes the first that is not current, or else the last.
func Pod(ctx context.Context, c client.Client, options survey.Options, object survey.Object, server string) (*Explanation, error) {
	pods, err := object.Pods(ctx, c, options.Namespace)
	if err != nil {
		return nil, err
	}
	scan, report, err := survey.GatherFacts(ctx, c, options)
	if err != nil {
		return nil, err
	}
	e := &Explanation{
		Namespace: options.Namespace, CAs: []v1alpha1.CAStatus{},
		NeverReached: drift.NeverReached(), NotLookedAt: []string{imagesOwnCAs},
	}
	var pod *corev1.Pod
	for i := 0; i < len(pods) && (i == 0 || e.State == drift.PodCurrent); i++ {
		pod = &pods[i]
		if e.PodVerdict, err = scan.StateOf(ctx, pod); err != nil {
			return nil, err
		}
	}
	e.Name, e.Forbidden = pod.Name, report.Forbidden
	facts, agent := scan.Namespaces[pod.Namespace].Facts, scan.NodeTrusts[pod.Spec.NodeName]
	volume, _ := scan.VolumeOf(pod)
	if e.Containers, err = drift.ExplainPod(volume, pod, facts, agent, time.Now()); err != nil {
		return nil, err
	}
	all, own, err := readFiles(ctx, scan, pod)
	if apierrors.IsForbidden(err) && server == "" {
		e.Forbidden = append(e.Forbidden, "the CAs in the pod's files")
	} else if err != nil {
		return nil, fmt.Errorf("reading the pod's CAs: %w", err)
	}
	if slices.ContainsFunc(e.Containers, func(c drift.ContainerTrust) bool { return len(c.Mounts) > 0 }) {
		e.Delivery, e.PublicRoots = deliveryTo(pod, facts), max(0, len(all)-len(own))
		for _, ca := range own {
			e.CAs = append(e.CAs, v1alpha1.CAStatus{Subject: ca.Subject, SHA256: ca.SHA256(), NotAfter: metav1.NewTime(ca.NotAfter)})
		}
	}
	if server == "" {
		e.NotLookedAt = []string{imagesOwnCAs + "; trustloom inventory lists those"}
		return e, nil
	}
	stores, err := ownStoresOf(ctx, scan, pod, own)
	if err != nil {
		return nil, err
	}
	if len(stores) >= len(e.Containers) {
		e.NotLookedAt = []string{"roots that are compiled into a program, as in Node.js"}
	}
	if e.Server, err = checkServer(ctx, server, e.rootsOf(stores, all, own)); err != nil {
		return nil, err
	}
	e.applyToContainers(stores, all, own)
	return e, nil
}

// applyToContainers turns the verdict on the bundle into one on the pod, by what each container has of that bundle.
// stores has the containers whose own stores are known. all and own are the CAs of the pod's two files.
func (e *Explanation) applyToContainers(stores map[string][]ownStore, all, own []certs.Certificate) {
	server := e.Server
	byOwnCA := slices.ContainsFunc(own, func(ca certs.Certificate) bool { return bytes.Equal(ca.Raw, server.rootDER) })
	if len(stores) == 0 && !slices.ContainsFunc(e.Containers, func(c drift.ContainerTrust) bool { return c.ReachesAny }) {
		would := "would not verify this server either"
		if server.Verified {
			would = "would verify this server"
		}
		server.fail(reason.NotInjected, "see why its clients are not reached",
			"the pod goes by its image's CAs, which cannot be seen from here; the namespace's bundle %s", would)
		return
	}
	isUnseen := func(c drift.ContainerTrust) bool { return c.Merged && stores[c.Name] == nil }
	if !server.Verified {
		if server.Problem.Reason == reason.ServerCAUnknown && slices.ContainsFunc(e.Containers, isUnseen) {
			server.Problem.Message += "; the pod still reaches the server if its image has that CA, which was not looked at"
		}
		return
	}
	for _, c := range e.Containers {
		switch {
		case stores[c.Name] != nil:
			server.applyToStores(c, stores[c.Name], all)
		case !byOwnCA && (c.Merged || len(c.Unreached) > 0):
			server.refusedBy(reason.ServerCAUnknown, "", "container %s, if its image lacks that public root", c.Name)
		case len(c.Unreached) > 0:
			server.refusedBy(c.Unreached[0].Reason, "", "the clients that are not reached in container %s, unless its image has that CA", c.Name)
		}
		if c.StartedBeforeCAs {
			server.refusedBy(reason.StartedBeforeChange, "", "programs in container %s, if that CA came after their start", c.Name)
		}
	}
}
