package store

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy/install"
)

// mostRemovals keeps install.AnnotationRemovedCAs small. Older entries give way to one for any CA.
const mostRemovals = 16

// Removal is a CA that has left a pod's volume. Its Identity is empty if it is not known which CAs left at that time.
type Removal struct {
	certs.Identity
	At time.Time
	// Issuer is the HashOfName of its issuer, unless that is its own name.
	Issuer string
}

// HashOfName stands for a certificate's subject or issuer, which may be long and have any character.
func HashOfName(name string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(name))) }

// Removals returns an object's entries, oldest first.
func Removals(object metav1.Object) (removals []Removal) {
	listed, found := object.GetAnnotations()[install.AnnotationRemovedCAs]
	if changed := changedAt(object); !found && !changed.IsZero() {
		// An earlier release made that change, and kept no list.
		return []Removal{{At: changed}}
	}
	// A tenant can write the annotation, so only as many entries count as the controller would write.
	entries := strings.SplitN(listed, ",", mostRemovals+2)
	for _, entry := range entries[:min(len(entries), mostRemovals+1)] {
		fields := append(strings.SplitN(entry, ":", 4), "", "", "")
		if seconds, err := strconv.ParseInt(fields[0], 10, 64); err == nil && len(entry) < 200 {
			removals = append(removals, Removal{certs.Identity{SHA256: fields[1], KeySHA256: fields[2]}, time.Unix(seconds, 0), fields[3]})
		}
	}
	return removals
}

// NoteChange records on next when it changed, and which certificates of the PEM file before are missing in after.
// Call it whenever the revision changes, with the object as it was before.
func NoteChange(current, next metav1.Object, before, after string, now time.Time) {
	const end = "-----END CERTIFICATE-----\n"
	blocksOf := func(file string) []string {
		return strings.SplitAfter(file[max(0, strings.Index(file, "-----BEGIN")):], end)
	}
	// Comparing the text saves parsing all the public roots for every namespace.
	kept, removals := sets.New(blocksOf(after)...), Removals(current)
	gone := slices.DeleteFunc(blocksOf(before), kept.Has)
	if len(gone) > mostRemovals {
		removals = []Removal{{At: now}}
	} else {
		for _, ca := range certs.Survey([]byte(strings.Join(gone, "")), nil) {
			removal := Removal{Identity: ca.Identity(), At: now}
			if ca.Issuer != ca.Subject {
				removal.Issuer = HashOfName(ca.Issuer)
			}
			removals = append(removals, removal)
		}
	}
	if excess := len(removals) - mostRemovals; excess > 1 {
		removals = append([]Removal{{At: removals[excess-1].At}}, removals[excess:]...)
	}
	entries := make([]string, len(removals))
	for i, removal := range removals {
		entries[i] = strings.TrimRight(fmt.Sprintf("%d:%s:%s:%s", removal.At.Unix(), removal.SHA256, removal.KeySHA256, removal.Issuer), ":")
	}
	next.SetAnnotations(kube.Merged(next.GetAnnotations(), map[string]string{
		install.AnnotationChanged: now.UTC().Format(time.RFC3339), install.AnnotationRemovedCAs: strings.Join(entries, ","),
	}))
}
