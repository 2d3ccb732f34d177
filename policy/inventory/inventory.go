// Package inventory is the form in which node agents store which CAs a container or a node trusts.
//
// A CAInventory lists the stores, and a CACertificate holds each CA that is no public root. Both are named after
// a checksum of their content. So equal ones are stored once, and a reader can tell a false one.
package inventory

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Limits on what one container adds. The CRDs have the same ones.
const (
	mostStores         = 100
	mostCAs            = 1500
	longestText        = 250
	largestCertificate = 12 << 10
	// mostCertificateBytes is for all its CAs that are no public roots.
	mostCertificateBytes = 512 << 10
)

// ID is the start of a certificate's SHA-256.
type ID uint64

const idSize = 8

// IDOf takes a fingerprint in hex, or at least its first 16 digits.
func IDOf(fingerprint string) ID {
	id, _ := strconv.ParseUint(fingerprint[:min(len(fingerprint), 2*idSize)], 16, 64)
	return ID(id)
}

// String is the name of the CACertificate.
func (id ID) String() string { return fmt.Sprintf("%016x", uint64(id)) }

// Store is a v1alpha1.InventoryStore with its sets spelt out.
type Store struct {
	Path                    string
	Holds, HeldUntilRestart []ID
	Merged                  bool
	Unread                  string
}

// Survey is what an agent has found in one container, or on its node.
type Survey struct {
	Stores     []Store
	Incomplete string
	// certificates has the DER of the CAs that are no public roots. Some may be in no store any more.
	certificates map[ID][]byte
}

// AddCertificate keeps a CA that is no public root.
func (s *Survey) AddCertificate(der []byte) {
	if s.certificates == nil {
		s.certificates = map[ID][]byte{}
	}
	s.certificates[IDOf(certs.Certificate{Raw: der}.SHA256())] = der
}

// Inventory is a Survey in the form in which it is stored. It is not changed once it is made.
type Inventory struct {
	Object *v1alpha1.CAInventory
	// Certificates has the DER of each CACertificate. All inventories in memory share one copy of each.
	Certificates map[ID]unique.Handle[string]
}

// Encode gives the same object for the same findings. What is past a limit is left out, and the object says so.
func (s *Survey) Encode() *Inventory {
	incomplete := s.Incomplete
	stores := slices.DeleteFunc(slices.Clone(s.Stores), func(store Store) bool { return len(store.Holds)+len(store.HeldUntilRestart)+len(store.Unread) == 0 })
	if len(stores) > mostStores {
		stores, incomplete = stores[:mostStores], "it has more than 100 stores"
	}
	slices.SortStableFunc(stores, func(a, b Store) int { return cmp.Compare(a.Path, b.Path) })
	all := sets.KeySet(s.certificates)
	for _, store := range stores {
		all.Insert(store.Holds...).Insert(store.HeldUntilRestart...)
	}
	ids := sets.List(all)
	if len(ids) > mostCAs {
		ids, incomplete = ids[:mostCAs], "it has more than 1,500 CAs"
	}

	var spec v1alpha1.CAInventorySpec
	certificates, room := map[ID]unique.Handle[string]{}, mostCertificateBytes
	for _, id := range ids {
		spec.CAs = binary.BigEndian.AppendUint64(spec.CAs, uint64(id))
		switch der := s.certificates[id]; {
		case len(der) > min(room, largestCertificate):
			incomplete = cmp.Or(incomplete, "its CAs are too large to keep, so some are known only by their fingerprint")
		case der != nil:
			certificates[id], room = unique.Make(string(der)), room-len(der)
		}
	}
	for _, store := range stores {
		spec.Stores = append(spec.Stores, v1alpha1.InventoryStore{
			Path: shortText(store.Path), Holds: bitsFor(store.Holds, ids), HeldUntilRestart: bitsFor(store.HeldUntilRestart, ids), Merged: store.Merged, Unread: shortText(store.Unread),
		})
	}
	spec.Incomplete = shortText(incomplete)
	return &Inventory{&v1alpha1.CAInventory{ObjectMeta: named(nameOf(spec)), Spec: spec}, certificates}
}

// CertificateObject returns one of its Certificates as it is stored.
func (i *Inventory) CertificateObject(id ID) *v1alpha1.CACertificate {
	return &v1alpha1.CACertificate{ObjectMeta: named(id.String()), Spec: v1alpha1.CACertificateSpec{DER: []byte(i.Certificates[id].Value())}}
}

// named has one empty entry in managedFields, which keeps the API server from storing any.
func named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, ManagedFields: []metav1.ManagedFieldsEntry{{}}}
}

// shortText returns what JSON and the CRD both keep as it is.
func shortText(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), longestText)], "?")
}

func bitsFor(members, all []ID) []byte {
	var bits big.Int
	for _, id := range members {
		if i, found := slices.BinarySearch(all, id); found {
			bits.SetBit(&bits, i, 1)
		}
	}
	return bits.Bytes()
}

func nameOf(spec v1alpha1.CAInventorySpec) string {
	// Strings and bytes can always be encoded.
	encoded, _ := json.Marshal(spec)
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:idSize])
}

// IsGenuine reports whether the object's name is the checksum of its content.
func IsGenuine(object *v1alpha1.CAInventory) bool { return object.Name == nameOf(object.Spec) }

// IsGenuineCertificate is IsGenuine for the other kind.
func IsGenuineCertificate(object *v1alpha1.CACertificate) bool {
	return object.Name == IDOf(certs.Certificate{Raw: object.Spec.DER}.SHA256()).String()
}

// CAsOf returns all that an inventory names, including those that are in no store any more.
func CAsOf(spec v1alpha1.CAInventorySpec) (ids []ID) {
	for rest := spec.CAs; len(rest) >= idSize; rest = rest[idSize:] {
		ids = append(ids, ID(binary.BigEndian.Uint64(rest)))
	}
	return ids
}

// StoresOf returns an inventory's stores, each with only those of its CAs that are wanted.
func StoresOf(spec v1alpha1.CAInventorySpec, wanted func(ID) bool) (stores []Store) {
	all := CAsOf(spec)
	members := func(encoded []byte) (ids []ID) {
		bits := new(big.Int).SetBytes(encoded)
		for i, id := range all {
			if bits.Bit(i) == 1 && wanted(id) {
				ids = append(ids, id)
			}
		}
		return ids
	}
	for _, store := range spec.Stores {
		stores = append(stores, Store{store.Path, members(store.Holds), members(store.HeldUntilRestart), store.Merged, store.Unread})
	}
	return stores
}
