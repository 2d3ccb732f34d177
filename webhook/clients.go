package webhook

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
)

// verifyClients makes the server verify any client certificate against the CAs, unless they are nil.
// The handshake does not require one, since the readiness probe has none. requireClient does that.
func verifyClients(cas *x509.CertPool) func(*tls.Config) {
	return func(config *tls.Config) {
		if cas != nil {
			config.ClientCAs, config.ClientAuth = cas, tls.VerifyClientCertIfGiven
		}
	}
}

func requireClient(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if len(r.TLS.VerifiedChains) == 0 {
			http.Error(w, "trustloom: the chart's webhook.clientCA is set, so the API server needs a client certificate from that CA", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
