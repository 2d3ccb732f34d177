package kubejson

import (
	"bytes"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Skipped is the type for a large field that nobody reads. It is passed over faster than an unknown field.
type Skipped struct{}

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (*Skipped) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	_, err := decoder.ReadValue()
	return err
}

// Located is a field that is decoded as a T, and that remembers where its JSON is in the document.
type Located[T any] struct {
	// Value is nil if the field is missing or null.
	Value      *T
	start, end int64
}

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (l *Located[T]) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	*l = Located[T]{start: decoder.InputOffset()}
	err := json.UnmarshalDecode(decoder, &l.Value)
	l.end = decoder.InputOffset()
	return err
}

// In returns the field's JSON as a slice of the document that was decoded, or nil if there is no Value.
func (l Located[T]) In(document []byte) []byte {
	if l.Value == nil {
		return nil
	}
	// start is just after the field's name.
	return bytes.TrimLeft(document[l.start:l.end], ": \t\r\n")
}
