package confine

import (
	"math"
	"slices"

	"golang.org/x/sys/unix"
)

// code is a piece of classic BPF. Each piece that stands for a rule returns on
// every path, so pieces nest with no labels.
type code []unix.SockFilter

// Offsets in struct seccomp_data.
const (
	offsetNumber = 0
	offsetArch   = 4
	offsetArgs   = 16
)

var allow = code{{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW}}

// fail skips the call and returns errno, which may be zero.
func fail(errno unix.Errno) code {
	return code{{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(errno)}}
}

func load(offset int) code {
	return code{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: uint32(offset)}}
}

// low and high load the halves of an argument, on a little-endian machine.
func low(arg int) code  { return load(offsetArgs + 8*arg) }
func high(arg int) code { return load(offsetArgs + 8*arg + 4) }

// branch compares the accumulator with k. An empty then goes on to what follows.
func branch(test uint16, k uint32, then, otherwise code) code {
	if len(otherwise) > math.MaxUint8 {
		panic("confine: a jump in the filter is too long")
	}
	return slices.Concat(
		code{{Code: unix.BPF_JMP | test | unix.BPF_K, K: k, Jt: uint8(len(otherwise))}},
		otherwise,
		then,
	)
}

// ifArgHas tests for any of the bits of mask in a 32-bit argument.
func ifArgHas(arg int, mask uint32, then, otherwise code) code {
	return slices.Concat(low(arg), branch(unix.BPF_JSET, mask, then, otherwise))
}

// ifArgIn tests whether a 32-bit argument is one of values.
func ifArgIn(arg int, values []uint32, then, otherwise code) code {
	for _, value := range values {
		otherwise = branch(unix.BPF_JEQ, value, nil, otherwise)
	}
	return slices.Concat(low(arg), otherwise, then)
}

// ifArgNil tests whether a pointer is nil.
func ifArgNil(arg int, then, otherwise code) code { return ifArgIs(arg, 0, then, otherwise) }

// ifKey tests whether the sixth argument is key.
func ifKey(key uint64, then, otherwise code) code { return ifArgIs(5, key, then, otherwise) }

// ifArgIs compares all 64 bits in one branch, so that its timing does not tell
// whether half of a guess was right.
func ifArgIs(arg int, value uint64, then, otherwise code) code {
	xor := func(k uint32) code { return code{{Code: unix.BPF_ALU | unix.BPF_XOR | unix.BPF_K, K: k}} }
	return slices.Concat(
		low(arg), xor(uint32(value)), code{{Code: unix.BPF_MISC | unix.BPF_TAX}},
		high(arg), xor(uint32(value>>32)), code{{Code: unix.BPF_ALU | unix.BPF_OR | unix.BPF_X}},
		branch(unix.BPF_JEQ, 0, then, otherwise),
	)
}

// ifArgAbove compares all 64 bits of an argument with value.
func ifArgAbove(arg int, value uint64, then, otherwise code) code {
	lowHalf := slices.Concat(low(arg), branch(unix.BPF_JGT, uint32(value), then, otherwise))
	notAbove := branch(unix.BPF_JEQ, uint32(value>>32), lowHalf, otherwise)
	return slices.Concat(high(arg), branch(unix.BPF_JGT, uint32(value>>32), then, notAbove))
}

// A span is the rule for the calls from one number up to the next span's.
type span struct {
	from uint32
	rule code
}

// search finds, by halves, the rule for the call number in the accumulator.
func search(spans []span) code {
	if len(spans) == 1 {
		return spans[0].rule
	}
	mid := len(spans) / 2
	return branch(unix.BPF_JGE, spans[mid].from, search(spans[mid:]), search(spans[:mid]))
}
