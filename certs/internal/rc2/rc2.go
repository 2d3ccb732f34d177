// Package rc2 decrypts RC2 (RFC 2268), with which Java 8, OpenSSL 1 and Windows encrypt the certificates
// in a PKCS#12 file. Go's libraries keep their own versions unexported.
package rc2

import (
	"crypto/cipher"
	"encoding/binary"
	"encoding/hex"
	"math/bits"
)

// piTable is the permutation of section 2.
var piTable, _ = hex.DecodeString("" +
	"d978f9c419ddb5ed28e9fd794aa0d89dc67e37832b76538e624c6488448bfba2" +
	"179a59f587b34f1361456d8d09817d32bd8f40eb86b77b0bf09521225c6b4e82" +
	"54d66593ce60b21c7356c014a78cf1dc1275ca1f3bbee4d1423dd430a33cb626" +
	"6fbf0eda4669075727f21d9bbc944303f811c7f690ef3ee706c3d52fc8661ed7" +
	"08e8eade8052eef784aa72ac354d6a2a961ad2715a1549744b9fd05e0418a4ec" +
	"c2e0416e0f51cbcc2491af50a1f47039997c3a8523b8b47afc02365b25559731" +
	"2d5dfa98e38a92ae05df2910676cbac9d300e6cfe19ea82c6316013f58e289a9" +
	"0d38341bab33ffb0bb480c5fb9b1cd2ec5f3db47e5a59c770aa62068fe7fc1ad")

type expandedKey [64]uint16

// NewDecrypter takes a key of 1 to 128 bytes, all of whose bits are effective. The result cannot encrypt.
func NewDecrypter(key []byte) (cipher.Block, error) {
	var buffer [128]byte
	size := copy(buffer[:], key)
	for i := size; i < len(buffer); i++ {
		buffer[i] = piTable[buffer[i-1]+buffer[i-size]]
	}
	last := len(buffer) - size
	buffer[last] = piTable[buffer[last]]
	for i := last - 1; i >= 0; i-- {
		buffer[i] = piTable[buffer[i+1]^buffer[i+size]]
	}
	var expanded expandedKey
	_, err := binary.Decode(buffer[:], binary.LittleEndian, expanded[:])
	return &expanded, err
}

func (*expandedKey) BlockSize() int { return 8 }

func (*expandedKey) Encrypt(_, _ []byte) { panic("rc2: encryption is not implemented") }

// Decrypt undoes the sixteen mixing rounds and the two mashing rounds, as in section 4.
func (k *expandedKey) Decrypt(dst, src []byte) {
	var words [4]uint16
	for i := range words {
		words[i] = binary.LittleEndian.Uint16(src[2*i:])
	}
	before := func(i, steps int) uint16 { return words[(i+4-steps)%4] }
	rotations := [4]int{1, 2, 3, 5}
	for round := 15; round >= 0; round-- {
		for i := 3; i >= 0; i-- {
			words[i] = bits.RotateLeft16(words[i], -rotations[i]) - k[4*round+i] - before(i, 1)&before(i, 2) - before(i, 3)&^before(i, 1)
		}
		if round == 11 || round == 5 {
			for i := 3; i >= 0; i-- {
				words[i] -= k[before(i, 1)%64]
			}
		}
	}
	for i, word := range words {
		binary.LittleEndian.PutUint16(dst[2*i:], word)
	}
}
