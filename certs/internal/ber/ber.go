// Package ber splits ASN.1 values. Unlike encoding/asn1 and cryptobyte it takes the indefinite and
// padded lengths that Windows, NSS and Bouncy Castle write, and it bounds how deep it will look.
package ber

import (
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"slices"
)

// Tags, with their class and constructed bits.
const (
	Boolean         = 0x01
	Integer         = 0x02
	BitString       = 0x03
	OctetString     = 0x04
	ObjectID        = 0x06
	UTF8String      = 0x0c
	UTCTime         = 0x17
	GeneralizedTime = 0x18
	Sequence        = 0x30
	Set             = 0x31
	Context0        = 0xa0
	Context1        = 0xa1
	Context3        = 0xa3

	// Constructed is the bit of a tag whose content is further values.
	Constructed = 0x20
)

const (
	maxDepth = 32
	// maxFields is above the number of certificates that a file may hold, and keeps a run of
	// two-byte values from costing many times its size.
	maxFields = 1 << 16
)

// These errors say why data is not a valid value.
var (
	ErrCutShort  = errors.New("it is cut short")
	ErrMalformed = errors.New("its structure is broken")
	ErrTooDeep   = errors.New("it is nested more than 32 deep")
	ErrTooWide   = errors.New("it has a list of more than 65,536 entries")
)

// Value is one tag, length and content. The zero Value stands for a missing one.
type Value struct {
	Tag     byte
	Content []byte
	// Raw is the whole encoding.
	Raw []byte
}

// Next splits the first value off data.
func Next(data []byte) (value Value, rest []byte, err error) {
	return next(data, 0)
}

func next(data []byte, depth int) (Value, []byte, error) {
	if len(data) < 2 {
		return Value{}, nil, ErrCutShort
	}
	const longFormTag, indefinite = 0x1f, 0x80
	tag, length, start := data[0], int64(data[1]), 2
	switch {
	case tag == 0 || tag&longFormTag == longFormTag || length > indefinite+4:
		return Value{}, nil, ErrMalformed
	case length == indefinite:
		return nextIndefinite(data, depth)
	case length > indefinite:
		start += int(length - indefinite)
		if start > len(data) {
			return Value{}, nil, ErrCutShort
		}
		length = 0
		for _, b := range data[2:start] {
			length = length<<8 | int64(b)
		}
	}
	if length > int64(len(data)-start) {
		return Value{}, nil, ErrCutShort
	}
	end := start + int(length)
	return Value{Tag: tag, Content: data[start:end:end], Raw: data[:end:end]}, data[end:], nil
}

func nextIndefinite(data []byte, depth int) (Value, []byte, error) {
	if data[0]&Constructed == 0 {
		return Value{}, nil, ErrMalformed
	}
	if depth == maxDepth {
		return Value{}, nil, ErrTooDeep
	}
	rest := data[2:]
	for len(rest) < 2 || rest[0] != 0 || rest[1] != 0 {
		var err error
		if _, rest, err = next(rest, depth+1); err != nil {
			return Value{}, nil, err
		}
	}
	end := len(data) - len(rest)
	return Value{Tag: data[0], Content: data[2:end:end], Raw: data[: end+2 : end+2]}, rest[2:], nil
}

// Fields are the values inside a constructed value.
type Fields []Value

// Fields splits the content of v, which must have the given tag.
func (v Value) Fields(tag byte) (Fields, error) {
	if v.Tag != tag {
		return nil, ErrMalformed
	}
	var fields Fields
	for rest := v.Content; len(rest) > 0; {
		if len(fields) == maxFields {
			return nil, ErrTooWide
		}
		field, after, err := Next(rest)
		if err != nil {
			return nil, err
		}
		fields, rest = append(fields, field), after
	}
	return fields, nil
}

// NextSequence splits a sequence off data, and returns its fields.
func NextSequence(data []byte) (fields Fields, rest []byte, err error) {
	value, rest, err := Next(data)
	if err == nil {
		fields, err = value.Fields(Sequence)
	}
	return fields, rest, err
}

// OnlySequence returns the fields of data, which must be one sequence and nothing else.
func OnlySequence(data []byte) (Fields, error) {
	fields, rest, err := NextSequence(data)
	if err == nil && len(rest) > 0 {
		return nil, ErrMalformed
	}
	return fields, err
}

// Encode gives the DER of a value whose content is these parts.
func Encode(tag byte, parts ...[]byte) []byte {
	// A raw value has nothing that could fail to encode.
	encoded, _ := asn1.Marshal(asn1.RawValue{Bytes: slices.Concat(parts...)})
	encoded[0] = tag
	return encoded
}

// At follows a path of field indexes. It gives the zero Value if the path leads nowhere.
func (v Value) At(path ...int) Value {
	for _, index := range path {
		if v.Tag&Constructed == 0 {
			return Value{}
		}
		rest := v.Content
		for range index + 1 {
			var err error
			if v, rest, err = Next(rest); err != nil {
				return Value{}
			}
		}
	}
	return v
}

// StartWith reports whether the first fields have these tags.
func (f Fields) StartWith(tags ...byte) bool {
	hasTag := func(field Value, tag byte) bool { return field.Tag == tag }
	return len(f) >= len(tags) && slices.EqualFunc(f[:len(tags)], tags, hasTag)
}

// Are reports whether the fields have these tags, and there are no others.
func (f Fields) Are(tags ...byte) bool {
	return len(f) == len(tags) && f.StartWith(tags...)
}

// OID gives an object identifier in dotted form, or "" if v is not one.
func (v Value) OID() string {
	const longestInUse = 128
	var oid x509.OID
	if v.Tag != ObjectID || len(v.Content) > longestInUse || oid.UnmarshalBinary(v.Content) != nil {
		return ""
	}
	return oid.String()
}

// Octets gives the bytes of an octet string, which BER may cut into pieces.
func (v Value) Octets() ([]byte, error) {
	if v.Tag == OctetString {
		return v.Content, nil
	}
	pieces, err := v.Fields(OctetString | Constructed)
	if err != nil {
		return nil, err
	}
	var octets []byte
	for _, piece := range pieces {
		if piece.Tag != OctetString {
			return nil, ErrMalformed
		}
		octets = append(octets, piece.Content...)
	}
	return octets, nil
}
