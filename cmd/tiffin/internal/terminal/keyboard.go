package terminal

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
)

// A keyboard is standard input for one reader after another. A read of the input itself
// cannot be called off, so a command that has ended would take the answer to the next question.
type keyboard struct {
	start sync.Once
	// typed has what each read returns. After it is closed, err says why.
	typed chan []byte
	err   error
}

// until returns a reader that ends with ctx, and then takes no more input.
func (k *keyboard) until(ctx context.Context) io.Reader {
	k.start.Do(func() {
		k.typed = make(chan []byte)
		go k.pump()
	})
	return &keyboardReader{keyboard: k, done: ctx.Done()}
}

func (k *keyboard) pump() {
	defer close(k.typed)
	buffer := make([]byte, 32<<10)
	for k.err == nil {
		var n int
		if n, k.err = os.Stdin.Read(buffer); n > 0 {
			k.typed <- bytes.Clone(buffer[:n])
		}
	}
}

type keyboardReader struct {
	keyboard *keyboard
	done     <-chan struct{}
	unread   []byte
}

func (r *keyboardReader) Read(p []byte) (int, error) {
	if len(r.unread) == 0 {
		select {
		case <-r.done:
			return 0, io.EOF
		case typed, open := <-r.keyboard.typed:
			if !open {
				return 0, r.keyboard.err
			}
			r.unread = typed
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// Confirm asks a question, and reports whether the answer was yes.
func (t *Terminal) Confirm(ctx context.Context, question string) bool {
	fmt.Fprint(t.Stderr, question, " [y/N] ")
	answer, _ := bufio.NewReader(t.keyboard.until(ctx)).ReadString('\n') // No answer is a no.
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}
