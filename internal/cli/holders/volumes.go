package holders

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy/drift"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/inventory"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// volume is what one ConfigMap or ClusterTrustBundle gives the pods that mount it.
type volume struct {
	// all is shared between the volumes of one revision.
	all      []inventory.ID
	removals []store.Removal
	created  time.Time
	// origin says where one of its CAs comes from.
	origin func(*CA) string
	// wanted has the wanted CAs by their origin. It is nil until a pod has asked.
	wanted []Store
}

func (f *Finder) newVolume(object metav1.Object, all []inventory.ID, origin func(*CA) string) *volume {
	v := &volume{all: all, removals: store.Removals(object), created: object.GetCreationTimestamp().Time, origin: origin}
	for _, removal := range v.removals {
		// A tenant can write these entries, so they must not say which key a CA has. Only a whole certificate does.
		if fingerprint, err := certs.ParseFingerprint(removal.SHA256); err == nil {
			f.learnName(certs.Identity{SHA256: fingerprint})
		}
	}
	return v
}

// readVolumes reads one trustloom-ca of each revision, since most namespaces have the same.
func (f *Finder) readVolumes(ctx context.Context) error {
	list, err := f.scan.Source.ConfigMaps(ctx, f.scan.Namespace)
	if err != nil {
		return fmt.Errorf("listing the ConfigMaps %s: %w", v1alpha1.ConfigMapName, err)
	}
	f.volumes = map[string]*volume{}
	byRevision := map[string][]inventory.ID{}
	for _, listed := range list.Items {
		n, revision := f.scan.Namespaces[listed.Namespace], listed.Annotations[v1alpha1.AnnotationRevision]
		all, shared := byRevision[revision]
		if n == nil {
			continue
		} else if !shared {
			whole, err := kube.Find[corev1.ConfigMap](ctx, f.scan.Client, listed.Namespace, listed.Name)
			if err != nil {
				return fmt.Errorf("reading the CAs of namespace %s: %w", listed.Namespace, err)
			} else if whole == nil {
				continue
			}
			files := trust.FilesOf(whole)
			distrust, _ := certs.CutHeader(files[v1alpha1.KeyAll])
			own, held := certs.Survey(files[v1alpha1.KeyPrivate], nil), certs.Survey(files[v1alpha1.KeyAll], nil)
			// A tenant can write any revision on its ConfigMap, so only one with that content stands for others.
			if all = f.Learn(certs.NewBundle(own, held).Certificates()); trust.RevisionOf(certs.NewBundle(own), certs.NewBundle(held), distrust) == revision {
				byRevision[revision] = all
			}
		}
		teamCAs, namespace := strings.Split(listed.Annotations[install.AnnotationTeamCAs], ","), listed.Namespace
		f.volumes[namespace] = f.newVolume(&listed, all, func(ca *CA) string {
			if slices.Contains(teamCAs, inventory.IDOf(ca.SHA256).String()) {
				return "team/" + namespace
			}
			return f.bundleWith(ca, slices.Collect(maps.Keys(n.ConfigMap.Bundles)))
		})
	}
	return nil
}

// bundleWith says which of these bundles lists a CA in its status.
func (f *Finder) bundleWith(ca *CA, names []string) string {
	for _, bundle := range f.scan.Bundles {
		isIt := func(listed v1alpha1.CAStatus) bool { return listed.SHA256 == ca.SHA256 }
		if slices.Contains(names, bundle.Name) && slices.ContainsFunc(bundle.Status.CAs, isIt) {
			return "bundle/" + bundle.Name
		}
	}
	if ca.IsPublic {
		return "public roots"
	}
	return "ConfigMap " + v1alpha1.ConfigMapName
}

func (f *Finder) readParts(ctx context.Context) error {
	f.parts = map[string]*volume{}
	for part := range f.scan.Projections() {
		object := f.scan.Served.New()
		if err := f.scan.Client.Get(ctx, client.ObjectKey{Name: projection.ObjectName(part)}, object); err != nil {
			if err = f.Gaps.IgnoreForbidden(client.IgnoreNotFound(err), "the ClusterTrustBundles"); err != nil {
				return err
			}
			continue
		}
		all := f.Learn(certs.Survey([]byte(kube.PEMOf(object)), nil))
		f.parts[part] = f.newVolume(object, all, func(ca *CA) string { return f.bundleWith(ca, []string{part}) })
	}
	return nil
}

// volumesOf returns what is behind a mount, if that is one of trustloom's.
func (f *Finder) volumesOf(pod *corev1.Pod, mount corev1.VolumeMount) (volumes []*volume) {
	i := slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
	if i < 0 {
		return nil
	}
	source := pod.Spec.Volumes[i]
	isOurs := source.ConfigMap != nil && source.ConfigMap.Name == v1alpha1.ConfigMapName ||
		source.Projected != nil && slices.ContainsFunc(source.Projected.Sources, func(s corev1.VolumeProjection) bool {
			return s.ConfigMap != nil && s.ConfigMap.Name == v1alpha1.ConfigMapName
		})
	if isOurs {
		volumes = append(volumes, f.volumes[pod.Namespace])
	} else if source.Name == v1alpha1.ConfigMapName {
		for _, part := range projection.PartsOf(source.Projected) {
			volumes = append(volumes, f.parts[part])
		}
	}
	return slices.DeleteFunc(volumes, func(v *volume) bool { return v == nil })
}

// storesIn returns the wanted CAs that a container has from a volume, or had when it started.
func (f *Finder) storesIn(v *volume, pod *corev1.Pod, container, path string) (stores []Store) {
	if v.wanted == nil {
		v.wanted = []Store{}
		byOrigin := map[string][]inventory.ID{}
		for _, id := range v.all {
			if f.wants(id) {
				origin := v.origin(f.CA(id))
				byOrigin[origin] = append(byOrigin[origin], id)
			}
		}
		for _, origin := range slices.Sorted(maps.Keys(byOrigin)) {
			v.wanted = append(v.wanted, Store{State: Trusts, CAs: byOrigin[origin], From: origin})
		}
	}
	stores = slices.Clone(v.wanted)
	startedBefore := func(change trust.VolumeState) bool {
		return slices.Contains(drift.StartedBeforeFiles(change, pod), container)
	}
	mayHaveAny := startedBefore(trust.VolumeState{Created: v.created})
	for _, removal := range v.removals {
		id := inventory.IDOf(removal.SHA256)
		switch {
		case !startedBefore(trust.VolumeState{Changed: removal.At}):
		case removal.SHA256 == "":
			mayHaveAny = true
		case !slices.Contains(v.all, id) && f.wantsRemoved(removal):
			stores = append(stores, Store{State: UntilRestart, CAs: []inventory.ID{id}, From: "removed"})
		}
	}
	if mayHaveAny {
		stores = append(stores, Store{State: MayUntilRestart})
	}
	for i := range stores {
		stores[i].Path = path
	}
	return stores
}

// wantsRemoved goes by the entry itself only if the cluster no longer has the certificate.
func (f *Finder) wantsRemoved(removal store.Removal) bool {
	known := f.CA(inventory.IDOf(removal.SHA256))
	return f.Wanted(known) || known.Certificate == nil && f.Wanted(&CA{Identity: removal.Identity, issuerHash: removal.Issuer})
}
