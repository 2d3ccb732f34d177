package explain

import (
	"strings"
	"testing"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/drift"
)

func TestAnUnknownCAMayStillBeInAnImageThatWasNotSurveyed(t *testing.T) {
	for _, isSurveyed := range []bool{false, true} {
		e := &Explanation{Server: &Server{}, Containers: []drift.ContainerTrust{{Name: "app", Merged: true, ReachesAny: true}}}
		e.Server.fail(reason.ServerCAUnknown, "", "the bundle lacks the CA")
		stores := map[string][]ownStore{}
		if isSurveyed {
			stores["app"] = []ownStore{{}}
		}
		e.applyToContainers(stores, nil, nil)
		if message := e.Server.Problem.Message; strings.Contains(message, "if its image has that CA, which was not looked at") == isSurveyed {
			t.Errorf("surveyed is %t, and it says %q", isSurveyed, message)
		}
	}
}
