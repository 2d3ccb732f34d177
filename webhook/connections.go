package webhook

import (
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"
	"syscall"
)

const (
	// maxConnections is more than the API servers' own limits on requests in flight let them open.
	maxConnections = 1024
	maxHeader      = 32 << 10
)

// connections limits the number of open connections and the size of their headers.
// controller-runtime's server has no settings for those, so this hooks into the TLS handshake.
type connections struct {
	limit      int
	configured sync.Once

	mutex sync.Mutex
	open  []net.Conn
}

// bound wraps the config's own GetConfigForClient, which must be set.
func (c *connections) bound(config *tls.Config) {
	next := config.GetConfigForClient
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		// This is no data race: the server reads MaxHeaderBytes only after a handshake.
		c.configured.Do(func() { hello.Context().Value(http.ServerContextKey).(*http.Server).MaxHeaderBytes = maxHeader })
		c.admit(hello.Conn)
		return next(hello)
	}
}

// admit closes the oldest connection if there are too many. Refusing the new one could lock the API server out.
func (c *connections) admit(connection net.Conn) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.open = append(slices.DeleteFunc(c.open, isClosed), connection); len(c.open) > c.limit {
		// It fails only if it has just been closed.
		_ = c.open[0].Close()
	}
}

// closeWhenLeaving closes each connection after its next response, once the replica is about to stop.
// Otherwise the API server could send a review just as the connection closes, and that pod would be missed.
func closeWhenLeaving(leaving <-chan struct{}, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		select {
		case <-leaving:
			w.Header().Set("Connection", "close")
		default:
		}
		next.ServeHTTP(w, request)
	})
}

func isClosed(connection net.Conn) bool {
	raw, err := connection.(syscall.Conn).SyscallConn()
	return err != nil || raw.Control(func(uintptr) {}) != nil
}

// requireClient refuses a caller that has shown no certificate. The handshake has verified any that it did show.
func requireClient(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if len(r.TLS.VerifiedChains) == 0 {
			http.Error(w, "trustloom: the chart's webhook.clientCA is set, so the API server needs a client certificate from that CA", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
