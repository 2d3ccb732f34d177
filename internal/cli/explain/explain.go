// Package explain says what one pod has of the CAs, and why a client in it may still fail.
package explain

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/survey"
	"github.com/trustloom/trustloom/policy/drift"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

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
	Server      *Server                `json:"server,omitempty"`
}

// Pod explains a pod of options.Namespace. server is HOST:PORT, or empty.
func Pod(ctx context.Context, c client.Client, options survey.Options, name, server string) (*Explanation, error) {
	subject, err := survey.GatherPod(ctx, c, options, name)
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("namespace %s has no pod %q; name the pod's namespace with -n", options.Namespace, name)
	} else if err != nil {
		return nil, err
	}
	e := &Explanation{Namespace: options.Namespace, Name: name, PodVerdict: subject.Verdict, CAs: []v1alpha1.CAStatus{}}
	if e.Containers, err = drift.ExplainPod(subject.Volume, subject.Pod, subject.Facts, subject.Agent, time.Now()); err != nil {
		return nil, err
	}
	all, own, err := readFiles(ctx, c, subject)
	if err != nil {
		return nil, err
	}
	mounted := slices.ContainsFunc(e.Containers, func(c drift.ContainerTrust) bool { return len(c.Mounts) > 0 })
	if mounted {
		e.Delivery, e.PublicRoots = deliveryTo(subject), max(0, len(all)-len(own))
		for _, ca := range own {
			e.CAs = append(e.CAs, v1alpha1.CAStatus{Subject: ca.Subject, SHA256: ca.SHA256(), NotAfter: metav1.NewTime(ca.NotAfter)})
		}
	}
	if server == "" {
		return e, nil
	}
	if e.Server, err = checkServer(ctx, server, all); err != nil {
		return nil, err
	}
	if !mounted {
		would := "would not verify this server either"
		if e.Server.Verified {
			would = "would verify this server"
		}
		e.Server.fail(reason.NotInjected, "see why its containers have no CAs", "the pod goes by its image's CAs, which cannot be seen from here; the namespace's bundle %s", would)
	}
	return e, nil
}
