package store

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// WriteBudget names the ConfigMap that holds the Charges, in the release's namespace.
const WriteBudget = "trustloom-write-budget"

// KeyWrites is its one key.
const KeyWrites = "writes"

// Charges holds the bytes that count against the write budget, by the Unix time until which they count.
type Charges map[int64]int64

// String returns the stored form, which has one line for each time.
func (c Charges) String() string {
	var text strings.Builder
	for _, expires := range slices.Sorted(maps.Keys(c)) {
		fmt.Fprintln(&text, expires, c[expires])
	}
	return text.String()
}

// ParseCharges skips the lines that it cannot read, and lets none count beyond latest.
func ParseCharges(stored *corev1.ConfigMap, latest time.Time) Charges {
	charges := Charges{}
	for line := range strings.Lines(stored.Data[KeyWrites]) {
		var expires, bytes int64
		if _, err := fmt.Sscan(line, &expires, &bytes); err == nil && bytes > 0 {
			charges[min(expires, latest.Unix())] += bytes
		}
	}
	return charges
}
