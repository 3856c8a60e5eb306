package jupyter

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"math/rand/v2"
	"testing"
)

func TestSignMatchesTheStandardLibrary(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for length := range 5 * blockSize {
		key, message := make([]byte, length%(blockSize+1)), make([]byte, length)
		_, _ = random.Read(key)
		_, _ = random.Read(message)
		mac := hmac.New(sha256.New, key)
		mac.Write(message)
		if got, want := sign(key, message), mac.Sum(nil); !bytes.Equal(got, want) {
			t.Fatalf("a message of %d bytes: got %x, want %x", length, got, want)
		}
	}
}
