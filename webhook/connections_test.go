package webhook

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestConnectionsAndHeadersAreBounded(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return nil, nil }}
	(&connections{limit: 2}).bound(server.TLS)
	server.StartTLS()
	defer server.Close()
	dial := func() *tls.Conn {
		connection, err := tls.Dial("tcp", server.Listener.Addr().String(), server.Client().Transport.(*http.Transport).TLSClientConfig)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = connection.Close() })
		return connection
	}
	statusOf := func(connection *tls.Conn, padding int) int {
		fmt.Fprintf(connection, "GET / HTTP/1.1\r\nHost: a\r\nPadding: %s\r\n\r\n", strings.Repeat("x", padding))
		response, err := http.ReadResponse(bufio.NewReader(connection), nil)
		if err != nil {
			return 0
		}
		defer response.Body.Close()
		return response.StatusCode
	}

	oldest, second, newest := dial(), dial(), dial()
	if got := [...]int{statusOf(oldest, 0), statusOf(second, 0), statusOf(newest, 0)}; got != [...]int{0, 200, 200} {
		t.Errorf("three connections, with room for two, got %v", got)
	}
	if got := statusOf(newest, 2*maxHeader); got != http.StatusRequestHeaderFieldsTooLarge {
		t.Errorf("a long header got %d", got)
	}
}

func TestALeavingReplicaKeepsNoConnectionAlive(t *testing.T) {
	leaving := make(chan struct{})
	server := httptest.NewServer(closeWhenLeaving(leaving, http.NotFoundHandler()))
	defer server.Close()
	closes := func() bool {
		response, err := server.Client().Get(server.URL)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		return response.Close
	}
	if closes() {
		t.Error("a replica that stays closed the connection")
	}
	if close(leaving); !closes() {
		t.Error("a replica that is leaving kept the connection alive")
	}
}
