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
	trusted, whole := certs.SurveyKeystore(request.Content, request.Passwords)
	for _, ca := range trusted {
		reply.Held = append(reply.Held, Fingerprint(ca.Raw))
		if ca.IsPublicRoot() {
			reply.Public = append(reply.Public, Fingerprint(ca.Raw))
		} else {
			reply.Private = append(reply.Private, ca.Raw)
		}
	}
	_, covered := request.Distrust.Split(trusted)
	reply.Distrusted = casOf(covered)
	reply.Sealed = isJava && !whole
	return reply
}
