package agent

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/trustloom/trustloom/internal/node/machine/installer"
	"github.com/trustloom/trustloom/internal/node/machine/systemstore"
	"github.com/trustloom/trustloom/internal/testkit/nodetest"
)

func TestWithNoAPIServerTheNodeKeepsAndRepairsWhatItHad(t *testing.T) {
	down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	defer down.Close()
	node := nodetest.New(t, nil)
	open := func() *installer.Installer {
		opened, err := installer.Open(node.Host, &systemstore.Linux{Host: node.Host}, installer.Options{})
		if err != nil {
			t.Fatal(err)
		}
		return opened
	}
	open().Apply(t.Context(), installer.Wish{Runtime: "containerd://2.0.0", Grants: []installer.Grant{held}})
	const file = "/etc/containerd/certs.d/_default/trustloom.crt"
	node.Put(file, "damaged")

	agent := &Agent{Node: "node1", Namespace: "trustloom", Host: node.Host, Installer: open()}
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- agent.Run(ctx, &rest.Config{Host: down.URL}) }()
	repaired := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		return node.Text(file) == held.CAs, nil
	})
	stop()
	if err := <-ended; err != nil || repaired != nil || agent.Ready() {
		t.Errorf("Run: %v; repair: %v; ready: %t", err, repaired, agent.Ready())
	}
}
