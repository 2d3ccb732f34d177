package inventory

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func anyID(ID) bool { return true }

func TestStoresComeBackAsTheyWereInAnyOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		pool := make([]ID, 1+random.IntN(300))
		for i := range pool {
			pool[i] = ID(random.Uint64())
		}
		slices.Sort(pool)
		some := func() []ID {
			return append(slices.DeleteFunc(slices.Clone(pool[:len(pool)-1]), func(ID) bool { return random.IntN(2) == 0 }), pool[len(pool)-1])
		}
		var stores []Store
		for i := range 1 + random.IntN(9) {
			stores = append(stores, Store{Path: fmt.Sprint("/store", i), Holds: some(), HeldUntilRestart: some(), Merged: i%2 == 0})
		}
		encoded := (&Survey{Stores: stores}).Encode().Object
		if diff := cmp.Diff(stores, StoresOf(encoded.Spec, anyID)); diff != "" {
			t.Fatal(diff)
		}
		slices.Reverse(stores)
		if again := (&Survey{Stores: stores}).Encode().Object; again.Name != encoded.Name {
			t.Fatal("the order of the stores changes the name")
		}
	}
}

func TestWhatOneImageAddsIsBounded(t *testing.T) {
	var survey Survey
	for i := range 300 {
		store := Store{Path: strings.Repeat("\xffé", 400) + fmt.Sprint(i), Unread: strings.Repeat("é", 400)}
		for n := range 20 {
			der := fmt.Append(make([]byte, 2000), i, " ", n)
			survey.AddCertificate(der)
			store.Holds = append(store.Holds, IDOf(certs.Certificate{Raw: der}.SHA256()))
		}
		survey.Stores = append(survey.Stores, store)
	}
	encoded := survey.Encode()
	text, err := json.Marshal(encoded.Object)
	size := len(text)
	for _, der := range encoded.Certificates {
		size += len(der.Value())
	}
	if err != nil || size > 640<<10 || encoded.Object.Spec.Incomplete == "" {
		t.Errorf("it takes %d bytes, and says %q: %v", size, encoded.Object.Spec.Incomplete, err)
	}
	var stored v1alpha1.CAInventory
	if err := json.Unmarshal(text, &stored); err != nil || !IsGenuine(&stored) {
		t.Errorf("it passes for a false one once it is stored: %v", err)
	}
	if stored.Spec.Stores[0].Holds = nil; IsGenuine(&stored) {
		t.Error("a changed one passes for genuine")
	}
}

// Agents of different releases must agree on the name, and every later release must read what this one has stored.
func TestTheStoredFormStays(t *testing.T) {
	const stored = `{"cas":"AAAAAAAAAAEAAAAAAAAAAgAAAAAAAAAD","stores":[{"path":"/a","holds":"BQ==","heldUntilRestart":"Ag==","merged":true}]}`
	object := (&Survey{Stores: []Store{{Path: "/a", Holds: []ID{1, 3}, HeldUntilRestart: []ID{2}, Merged: true}}}).Encode().Object
	want := fmt.Sprintf("%.8x", sha256.Sum256([]byte(stored)))
	if text, _ := json.Marshal(object.Spec); string(text) != stored || object.Name != want {
		t.Errorf("it is stored as %s, named %s", text, object.Name)
	}
}
