package tenant

import (
	"fmt"
	"testing"
	"time"

	"github.com/trustloom/trustloom/policy/inventory"
)

func TestANamespaceOfSlowImagesSoonHoldsTheRuntimeOnlyBriefly(t *testing.T) {
	slow, now := New(), time.Now()
	if hold := slow.MayHold(now); hold != time.Second {
		t.Errorf("the first start may take %s", hold)
	}
	for range 100 {
		hold := slow.MayHold(now)
		now = now.Add(hold)
		slow.Charge(hold, now)
	}
	if hold := slow.MayHold(now); hold > 120*time.Millisecond {
		t.Errorf("after many slow starts the next may take %s", hold)
	}
	if hold := slow.MayHold(now.Add(time.Minute)); hold != time.Second {
		t.Errorf("a minute later a start may take %s", hold)
	}

	quick := New()
	for range 100 {
		quick.Charge(50*time.Millisecond, now)
	}
	if hold := quick.MayHold(now); hold != time.Second {
		t.Errorf("after many quick starts the next may take %s", hold)
	}
}

func TestAnImageIsTooSlowOnlyIfItWasLateTwiceInARow(t *testing.T) {
	namespace := New()
	for i, start := range []struct {
		image         string
		overran, want bool
	}{{"a", true, false}, {"b", true, false}, {"a", true, true}, {"a", false, false}, {"a", true, false}} {
		if got := namespace.NoteStart(start.image, start.overran); got != start.want {
			t.Errorf("start %d gave %t", i, got)
		}
	}
}

func TestANamespaceCannotFillTheInventory(t *testing.T) {
	budget, now := &InventoryBudget{}, time.Now()
	withOwnCAs := func(n int) *inventory.Inventory {
		var survey inventory.Survey
		for i := range 200 {
			survey.AddCertificate(fmt.Append(make([]byte, 2000), n, " ", i))
		}
		return survey.Encode()
	}
	stored := 0
	for stored < 100 && budget.Take("shop", withOwnCAs(stored), now) {
		stored++
	}
	if stored < 2 || stored > 10 || !budget.Take("shop", withOwnCAs(0), now) || !budget.Take("shop", withOwnCAs(stored), now.Add(25*time.Hour)) {
		t.Errorf("%d inventories of 400 KB were stored, or a known one or the next day's was not", stored)
	}
}
