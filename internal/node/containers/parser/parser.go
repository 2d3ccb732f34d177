// Package parser reads and edits the files that tenants supply: the stores in their images, and the
// bundles in their volumes. It takes bytes and returns bytes, so that it can run in a child process
// that has no rights. The agent calls it only through a Pool.
package parser

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/trustloom/trustloom/certs"
)

// Func answers a request. A fault in the file is no error: it is the reply's Problem.
type Func func(context.Context, Request) (Reply, error)

// Request is one file, and the change to make to it.
type Request struct {
	Content []byte
	// Load, if it is set, gives the Content. A Pool does not call it, and so needs a Cache before it. That saves the
	// call if it knows the content by its Source, which is "" unless the caller has a name that stands for nothing else.
	Load   func() ([]byte, error)
	Source string
	// IsBundle asks for the file's certificates, together with Add, in place of an edit.
	IsBundle bool
	// IsSurvey asks what a store holds, in place of an edit.
	IsSurvey bool
	// Distrust has a survey return the certificates that it covers.
	Distrust certs.Distrust
	// Add has the CAs that the store should have.
	Add Bundle
	// Remove has the fingerprints of the CAs that it should not have.
	Remove []string
	// Decrypt has them removed from the encrypted parts of a PKCS#12 store too.
	Decrypt bool
	// Passwords are tried on a Java store, unless each would take more than MostRounds of key derivation.
	Passwords  []string
	MostRounds int
}

// Reply may be shared between callers, who must not change it.
type Reply struct {
	// Problem says why the file cannot be read or edited.
	Problem string
	// Bundle is the answer to IsBundle.
	Bundle Bundle
	// Size is that of the request's content.
	Size int
	// Edited is the store's new content, and EditedFingerprint its Fingerprint. Both are empty if it needs no change.
	Edited            []byte
	EditedFingerprint string
	// Held has the fingerprints of those CAs in Add and Remove that the store had before.
	// For IsSurvey it has all the store's certificates, and Public those that are public roots.
	Held, Public []string
	// Private has, for IsSurvey, the DER of those that are no public roots.
	Private [][]byte
	// Distrusted has those that the request's Distrust covers.
	Distrusted []CA
	// Sealed is set for IsSurvey if the file looks like a Java store, and some or all of it cannot be read.
	Sealed bool
	// Only is the fingerprint of the certificate in a PEM file that has exactly one.
	Only string
	// Encrypted is set if a part of the store cannot be read without its password.
	Encrypted bool
	// Rounds is the key derivation that trying one password takes.
	Rounds int
}

var errNoStore = errors.New("it is neither a PEM bundle nor a Java store")

// answer does the work in this process.
func answer(request Request) (reply Reply) {
	var err error
	switch {
	case request.IsBundle:
		reply.Bundle, err = readBundle(request.Content, request.Add)
	case request.IsSurvey:
		reply = survey(request)
	default:
		reply, err = editStore(request)
	}
	if err != nil {
		return Reply{Problem: err.Error(), Rounds: reply.Rounds}
	}
	reply.Size = len(request.Content)
	return reply
}

// Unconfined is a Func that uses no child. It is for files that no stranger has made.
func Unconfined(ctx context.Context, request Request) (Reply, error) {
	if err := request.load(); err != nil {
		return Reply{}, err
	}
	return answer(request), ctx.Err()
}

func (r *Request) load() (err error) {
	if r.Load != nil {
		r.Content, err = r.Load()
		r.Load = nil
	}
	return err
}

// edit is a request for a store, while it is being answered.
type edit struct {
	Request
	reply Reply
	// held and gone are sets of fingerprints.
	held, gone map[string]bool
}

func editStore(request Request) (Reply, error) {
	e := &edit{Request: request, held: map[string]bool{}, gone: map[string]bool{}}
	asked := slices.Clone(request.Remove)
	for _, id := range request.Remove {
		e.gone[id] = true
	}
	for _, ca := range request.Add.CAs {
		asked = append(asked, ca.ID)
	}
	editFormat := e.editPEM
	if isBinary := bytes.IndexByte(request.Content, 0) >= 0; isBinary {
		editFormat = e.editJavaStore
	}
	edited, err := editFormat()
	if !bytes.Equal(edited, request.Content) {
		e.reply.Edited, e.reply.EditedFingerprint = edited, Fingerprint(edited)
	}
	e.reply.Held = slices.DeleteFunc(asked, func(id string) bool { return !e.held[id] })
	return e.reply, err
}
