package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"
)

const (
	// maxBody fits the review of an update, which holds two objects of up to 3 MiB.
	maxBody = 7 << 20
	// headSize is enough of a body to find the namespace, which API servers write before the object.
	headSize = 2 << 10
)

// httpError is a failure that is answered with an HTTP status, and not with an AdmissionReview.
type httpError struct {
	status int
	error
}

var errTooLarge = &httpError{http.StatusRequestEntityTooLarge, errors.New("the body is over 7 MiB, more than any review from an API server")}

type bodyReader struct {
	limiter *limiter
	// buffers hold small bodies, and the head of every other.
	buffers sync.Pool
}

func newBodyReader() *bodyReader {
	return &bodyReader{limiter: newLimiter(), buffers: sync.Pool{New: func() any { return new(bytes.Buffer) }}}
}

// with waits for the limiter, reads the request's body and calls use. The body's memory is reused once use returns.
func (b *bodyReader) with(ctx context.Context, w http.ResponseWriter, r *http.Request, use func(body []byte) *httpError) *httpError {
	if r.ContentLength > maxBody {
		return errTooLarge
	}
	// The server sets no deadline for reading a body. This fails only for a test's writer, which needs none.
	deadline, _ := ctx.Deadline()
	_ = http.NewResponseController(w).SetReadDeadline(deadline.Add(time.Second))

	source := http.MaxBytesReader(w, r.Body, maxBody)
	body := b.buffers.Get().(*bytes.Buffer)
	body.Reset()
	defer b.buffers.Put(body)
	if _, err := body.ReadFrom(io.LimitReader(source, headSize)); err != nil {
		return unreadable(err)
	}
	return b.limiter.with(ctx, namespaceIn(body.Bytes()), r.ContentLength, r.URL.Path == signingCertsPath, func() *httpError {
		whole := body
		if r.ContentLength < 0 || r.ContentLength > smallBody {
			whole = bytes.NewBuffer(append(make([]byte, 0, max(r.ContentLength, headSize)+bytes.MinRead), body.Bytes()...))
		}
		if _, err := whole.ReadFrom(source); err != nil {
			return unreadable(err)
		}
		return use(whole.Bytes())
	})
}

func unreadable(err error) *httpError {
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return errTooLarge
	}
	return &httpError{http.StatusBadRequest, fmt.Errorf("reading the body: %w", err)}
}

// namespaceIn finds a review's namespace in its first bytes, without decoding it.
// An object's name cannot pose as the namespace, since any quotes in it are escaped.
func namespaceIn(head []byte) string {
	envelope, _, _ := bytes.Cut(head, []byte(`"object":`))
	_, rest, _ := bytes.Cut(envelope, []byte(`,"namespace":"`))
	if name, _, whole := bytes.Cut(rest, []byte(`"`)); whole {
		return string(name)
	}
	// An overlong name has pushed the namespace out of the head. Such reviews must not delay cluster-scoped ones.
	if len(envelope) == headSize {
		return "?"
	}
	return ""
}
