package distribution

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/trustloom/trustloom/internal/kube"
)

// Workloads are not watched. While something stays for a template's sake they are listed again,
// after a pause that doubles each time.
const (
	firstRecheck   = 2 * time.Second
	longestRecheck = 10 * time.Minute
)

// podsNaming returns the unfinished pods that name each of the objects. The cache has no pod's
// spec, so it asks the API server.
func (d *distributor) podsNaming(ctx context.Context, namespace string, objects ...kube.Reference) (map[kube.Reference][]kube.User, error) {
	pods, wanted := map[kube.Reference][]kube.User{}, sets.New(objects...)
	return pods, kube.EachPodReference(ctx, d.live, namespace, func(pod kube.User, named kube.Reference) {
		if wanted.Has(named) {
			pods[named] = append(pods[named], pod)
		}
	})
}

// usersOf is podsNaming, and also gives a workload for each object that only templates name.
func (d *distributor) usersOf(ctx context.Context, namespace string, objects ...kube.Reference) (map[kube.Reference][]kube.User, error) {
	users, err := d.podsNaming(ctx, namespace, objects...)
	wanted := sets.New(objects...)
	if err != nil || len(users) == len(wanted) {
		return users, err
	}
	return users, kube.EachTemplateReference(ctx, d.live, namespace, func(workload kube.User, named kube.Reference) {
		if wanted.Has(named) && len(users[named]) == 0 {
			users[named] = []kube.User{workload}
		}
	})
}

// stayFor records those for whose sake something has stayed.
func (e *entry) stayFor(users []kube.User) {
	if e.users = users; e.waitsForWorkload() {
		e.recheckPause = min(max(2*e.recheckPause, firstRecheck), longestRecheck)
		e.recheckAt = time.Now().Add(e.recheckPause)
	} else {
		e.recheckPause = 0
	}
}

func (e *entry) waitsForWorkload() bool {
	return slices.ContainsFunc(e.users, func(user kube.User) bool { return !user.IsPod() })
}

// isGone is true for a pod that has finished or is deleted, even if a later one has its name.
func (d *distributor) isGone(pod kube.User) bool {
	found := d.pods.Find(pod.ObjectKey)
	return found == nil || found.UID != pod.UID
}

// noticeGoneUsers has an entry's work done again once one of its pods is gone, or it is time to look at its workloads.
func (d *distributor) noticeGoneUsers(last *entry) {
	lostPod := slices.ContainsFunc(last.users, func(user kube.User) bool { return user.IsPod() && d.isGone(user) })
	if lostPod || last.waitsForWorkload() && !time.Now().Before(last.recheckAt) {
		last.inputs, last.users = "", nil
	}
}

// readersBehind counts the pods that named an output when its CAs changed, and whose files may not have followed yet.
func (d *distributor) readersBehind(output entry) (behind int32) {
	// They were listed from the API server, and the cache may take a moment to learn of the newest.
	tooEarlyToTell := time.Since(output.readersSince) < podRecount
	for _, pod := range output.readers {
		if tooEarlyToTell || !d.isGone(pod) {
			behind++
		}
	}
	return behind
}
