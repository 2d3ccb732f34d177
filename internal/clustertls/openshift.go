package clustertls

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy/tlsprofile"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const (
	// lookAgain is how often a cluster without OpenShift's kinds is asked for them.
	lookAgain = 10 * time.Second
	// watchSeconds ends a watch now and then, in case its connection has died in silence.
	watchSeconds = 300
)

var openShiftConfig = schema.GroupVersion{Group: "config.openshift.io", Version: "v1"}

// ErrOpenShift marks a failure to read one of OpenShift's objects.
var ErrOpenShift = errors.New("reading OpenShift's configuration")

// APIServer returns the JSON of OpenShift's APIServer named cluster, or nil on any other cluster.
func APIServer(ctx context.Context, reader client.Reader) ([]byte, error) {
	return readOpenShift(ctx, reader, "APIServer", v1alpha1.ClusterTLSProfile)
}

// OpenShiftVersion returns the release that the cluster runs, or "" on any other cluster.
func OpenShiftVersion(ctx context.Context, reader client.Reader) (string, error) {
	object, err := readOpenShift(ctx, reader, "ClusterVersion", "version")
	return tlsprofile.OpenShiftVersion(object), err
}

func readOpenShift(ctx context.Context, reader client.Reader, kind, name string) ([]byte, error) {
	var object unstructured.Unstructured
	object.SetGroupVersionKind(openShiftConfig.WithKind(kind))
	if err := reader.Get(ctx, client.ObjectKey{Name: name}, &object); apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrOpenShift, err)
	}
	return object.MarshalJSON()
}

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (*Source) NeedLeaderElection() bool { return false }

// Start implements manager.Runnable. It follows OpenShift's APIServer.
// An informer would never sync where the kind is missing.
func (s *Source) Start(ctx context.Context) error {
	wait.NonSlidingUntilWithContext(ctx, func(ctx context.Context) {
		// The watch is opened first, so that no change falls between it and the read.
		events, err := s.apiServers.Watch(ctx, metav1.ListOptions{
			FieldSelector: kube.Named(v1alpha1.ClusterTLSProfile).String(), TimeoutSeconds: new(int64(watchSeconds)),
			// Its events only prompt a read. Asking for the latest would hold up a start by seconds.
			ResourceVersion: "0",
		})
		s.refresh(ctx)
		if err != nil {
			return
		}
		defer events.Stop()
		for range events.ResultChan() {
			s.refresh(ctx)
		}
	}, lookAgain)
	return nil
}

// refresh tries until it has an answer. Meanwhile the last one holds.
func (s *Source) refresh(ctx context.Context) {
	// It ends in an error only when the manager stops.
	_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		object, err := APIServer(ctx, s.live)
		if err != nil && ctx.Err() == nil {
			log.Log.Error(err, "the last known TLS profile holds")
		}
		// A missing right must not keep the webhook from ever serving pods.
		if before := s.apiServer.Current(); err == nil || apierrors.IsForbidden(err) && before == nil {
			s.apiServer.Store(&object)
			if before != nil && !bytes.Equal(*before, object) {
				s.APIServerChanged.Send()
			}
		}
		return err == nil || apierrors.IsForbidden(err), nil
	})
}
