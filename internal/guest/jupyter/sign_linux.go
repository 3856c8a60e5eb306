package jupyter

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
)

const blockSize = 64

// sign returns the HMAC-SHA256 of a message, with a key of at most blockSize bytes.
//
// Package crypto/hmac would link the standard library's whole FIPS module into
// the guest, and run its initializers at the start of every sandbox, for the sake
// of the few that use a kernel. A test holds this to that package's answers.
func sign(key, message []byte) []byte {
	padded := func(with byte) []byte {
		block := make([]byte, blockSize)
		copy(block, key)
		for i := range block {
			block[i] ^= with
		}
		return block
	}
	return sum256(padded(0x5c), sum256(padded(0x36), message))
}

// sum256 is SHA-256 of the parts together, with the names of FIPS 180-4.
func sum256(parts ...[]byte) (sum []byte) {
	data := slices.Concat(parts...)
	length := len(data)
	data = append(append(data, 0x80), make([]byte, (blockSize-(length+9)%blockSize)%blockSize)...)
	data = binary.BigEndian.AppendUint64(data, uint64(length)*8)

	state, k := constants()
	rotr := func(x uint32, n int) uint32 { return bits.RotateLeft32(x, -n) }
	for block := range slices.Chunk(data, blockSize) {
		var w [64]uint32
		a, b, c, d, e, f, g, h := state[0], state[1], state[2], state[3], state[4], state[5], state[6], state[7]
		for t := range w {
			if t < 16 {
				w[t] = binary.BigEndian.Uint32(block[4*t:])
			} else {
				x, y := w[t-15], w[t-2]
				w[t] = w[t-16] + (rotr(x, 7) ^ rotr(x, 18) ^ x>>3) + w[t-7] + (rotr(y, 17) ^ rotr(y, 19) ^ y>>10)
			}
			t1 := h + (rotr(e, 6) ^ rotr(e, 11) ^ rotr(e, 25)) + (e&f ^ ^e&g) + k[t] + w[t]
			t2 := (rotr(a, 2) ^ rotr(a, 13) ^ rotr(a, 22)) + (a&b ^ a&c ^ b&c)
			a, b, c, d, e, f, g, h = t1+t2, a, b, c, d+t1, e, f, g
		}
		for i, word := range [...]uint32{a, b, c, d, e, f, g, h} {
			state[i] += word
		}
	}
	for _, word := range state {
		sum = binary.BigEndian.AppendUint32(sum, word)
	}
	return sum
}

// constants returns the first bits of the fractions of the square roots, and of
// the cube roots, of the first primes.
func constants() (initial [8]uint32, k [64]uint32) {
	fraction := func(x float64) uint32 { return uint32(uint64(x * (1 << 32))) }
	var primes []int
	for n := 2; len(primes) < len(k); n++ {
		if !slices.ContainsFunc(primes, func(p int) bool { return n%p == 0 }) {
			primes = append(primes, n)
		}
	}
	for i, p := range primes {
		if k[i] = fraction(math.Cbrt(float64(p))); i < len(initial) {
			initial[i] = fraction(math.Sqrt(float64(p)))
		}
	}
	return initial, k
}
