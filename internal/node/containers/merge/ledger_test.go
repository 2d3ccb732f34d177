//go:build linux

package merge

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/trustloom/trustloom/internal/testkit/testca"
)

// Each file in testdata holds an image, and the files and the ledger that a release made of it. The release merged
// two CAs, one of which the image with stores has too. Never write these files again with later code.
func TestAContainerThatAReleaseMergedFollowsTheNextChange(t *testing.T) {
	stored := must(filepath.Glob("testdata/*/*.json"))
	if len(stored) == 0 {
		t.Fatal("testdata has no ledger")
	}
	next := testca.New("next")
	for _, file := range stored {
		t.Run(file, func(t *testing.T) {
			var golden struct {
				Image, Merged files
				Ledger        *Ledger
			}
			if err := json.Unmarshal(must(os.ReadFile(file)), &golden); err != nil {
				t.Fatal(err)
			}
			running := newImage(t, golden.Merged, nil)
			running.Ledger = golden.Ledger
			running.place(Named{})
			running.merge(next)

			// It must end as a container that only ever had the next CA.
			fresh := newImage(t, golden.Image, nil)
			fresh.merge(next)
			running.expect(fresh.files())
		})
	}
}
