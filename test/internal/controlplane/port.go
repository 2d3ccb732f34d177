package controlplane

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
)

var (
	portsMutex sync.Mutex
	// lastPort counts up from below the range that kernels hand out, where any connection could take a
	// port while its program is stopped.
	lastPort = 20000 + rand.IntN(10000)
	// reservations stay open until this process ends.
	reservations []net.PacketConn
)

// FreePort returns a TCP port of 127.0.0.1 that nothing listens on. It holds the UDP port of the same
// number, so that a test in another process skips this one even while its program is stopped.
func FreePort() (int, error) {
	portsMutex.Lock()
	defer portsMutex.Unlock()
	for range 1000 {
		lastPort++
		address := fmt.Sprint("127.0.0.1:", lastPort)
		reservation, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		reservations = append(reservations, reservation)
		if listener, err := net.Listen("tcp", address); err == nil {
			return lastPort, listener.Close()
		}
	}
	return 0, errors.New("no free port")
}
