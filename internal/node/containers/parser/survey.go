package parser

import (
	"bytes"

	"github.com/trustloom/trustloom/certs"
)

// survey says what a file holds. It has no Problem, since the file may be anything.
func survey(request Request) (reply Reply) {
	// A script may carry certificates, and would break if more were appended.
	if bytes.HasPrefix(request.Content, []byte("#!")) {
		return reply
	}
	isJava := startsAsJavaStore(request.Content)
	if isJava {
		reply.Rounds = certs.KeyDerivationRounds(request.Content)
	}
	if reply.Rounds > request.MostRounds {
		return Reply{Sealed: true}
	}
	trusted, public := certs.Survey(request.Content, request.Passwords)
	for _, der := range trusted {
		reply.Held = append(reply.Held, Fingerprint(der))
	}
	for _, der := range public {
		reply.Public = append(reply.Public, Fingerprint(der))
	}
	reply.Sealed = isJava && len(trusted) == 0
	return reply
}
