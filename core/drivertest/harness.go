package drivertest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/core/driver"
)

// A harness is what one check works with: its test, a client and a state directory.
type harness struct {
	*testing.T
	ctx    context.Context
	suite  *suite
	home   *home
	client *core.Client // It uses home.
}

// ownHome moves the check to a state directory that no other check sweeps or lists.
func (t *harness) ownHome() {
	t.Helper()
	home := newHome(t.T, t.suite.adapter)
	t.Cleanup(func() { home.close(t.T) })
	t.home = home
	t.client = t.open(core.Options{})
}

// open returns a further client of the check's state directory.
func (t *harness) open(opts core.Options) *core.Client {
	t.Helper()
	opts.Home = t.home.dir
	if opts.Adapter == nil {
		opts.Adapter = t.suite.adapter
	}
	client, err := t.suite.opts.open(t.T, opts)
	t.ok(err)
	t.Cleanup(func() { t.ok(client.Close()) })
	return client
}

// shared returns a new directory in the sandbox that many checks use at once.
func (t *harness) shared() *testSandbox {
	t.Helper()
	sb := &testSandbox{Sandbox: t.suite.shared, t: t, dir: "/tmp/" + unique()}
	t.ok(sb.Files.Mkdir(t.ctx, sb.dir))
	return sb
}

// create returns a sandbox of the check's own.
func (t *harness) create(spec core.Spec) *testSandbox {
	t.Helper()
	sb, err := t.tryCreate(t.client, spec)
	t.ok(err)
	return sb
}

// createWith is create for a Spec that needs a feature.
func (t *harness) createWith(feature Feature, spec core.Spec) *testSandbox {
	t.Helper()
	sb, err := t.tryCreate(t.client, spec)
	t.needs(feature, err)
	return sb
}

// tryCreate is create through a given client, and returns any error.
func (t *harness) tryCreate(client *core.Client, spec core.Spec) (*testSandbox, error) {
	spec.Image = t.suite.opts.Image
	handle, err := client.Create(t.ctx, spec)
	if err != nil {
		return nil, err
	}
	t.killAtEnd(handle.ID())
	return t.wrap(handle), nil
}

// connect returns a further handle on a sandbox.
func (t *harness) connect(id string) *testSandbox {
	t.Helper()
	handle, err := t.client.Connect(t.ctx, id)
	t.ok(err)
	return t.wrap(handle)
}

// wrap returns a handle for a check to use, and closes it when the check ends.
func (t *harness) wrap(handle *core.Sandbox) *testSandbox {
	t.Cleanup(func() { t.ok(handle.Close()) })
	return &testSandbox{Sandbox: handle, t: t, dir: handle.Workdir()}
}

// killAtEnd kills a sandbox when the check ends.
func (t *harness) killAtEnd(id string) {
	t.home.add(id)
	client := t.client
	t.Cleanup(func() {
		err := client.Kill(t.ctx, id)
		if !errors.Is(err, core.ErrNotFound) {
			t.ok(err)
		}
	})
}

// status returns what the driver says of a sandbox, and whether it lists it.
func (t *harness) status(id string) (driver.Status, bool) {
	t.Helper()
	list, err := t.home.driver.List(t.ctx)
	t.ok(err)
	for _, status := range list {
		if status.ID == id {
			return status, true
		}
	}
	return driver.Status{}, false
}

// isListed reports whether the driver lists a sandbox.
func (t *harness) isListed(id string) bool {
	t.Helper()
	_, listed := t.status(id)
	return listed
}

// needs skips the check if err refuses a feature that is not required.
func (t *harness) needs(feature Feature, err error) {
	t.Helper()
	if errors.Is(err, core.ErrUnsupported) {
		if t.suite.opts.Require&feature != 0 {
			t.Fatalf("a required feature was refused: %v", err)
		}
		t.Skip(err)
	}
	t.ok(err)
}

// ok ends the check if err is not nil.
func (t *harness) ok(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fails checks that err is of a class, and that its message has all the words.
func (t *harness) fails(what string, err, class error, words ...string) {
	t.Helper()
	if !errors.Is(err, class) {
		t.Errorf("%s: got error %v, want one of class %q", what, err, class)
		return
	}
	t.contains(what, err.Error(), words...)
}

// contains checks that a text has all the words.
func (t *harness) contains(what, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%s: %.500q lacks %q", what, text, word)
		}
	}
}

// equal checks that two values are deeply equal.
func (t *harness) equal(what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %s\nwant %s", what, show(got), show(want))
	}
}

// eventually polls until done is true.
func (t *harness) eventually(what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(timeLimit / 2)
	for pause := 5 * time.Millisecond; !done(); pause = min(2*pause, 200*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(pause)
	}
}

// await waits for a channel to close.
func (t *harness) await(what string, done <-chan struct{}) {
	t.Helper()
	select {
	case <-done:
	case <-t.ctx.Done():
		t.Fatalf("gave up waiting for %s: %v", what, context.Cause(t.ctx))
	}
}

// show formats a value, briefly even if it is megabytes of output.
func show(v any) string {
	if s, ok := v.(string); ok && len(s) > 400 {
		return fmt.Sprintf("%d bytes, %q ... %q", len(s), s[:100], s[len(s)-100:])
	}
	return fmt.Sprintf("%.2000s", fmt.Sprintf("%#v", v))
}

// errOf returns the error of a call with two results.
func errOf[T any](_ T, err error) error { return err }

// unique returns a word that occurs nowhere else.
func unique() string { return "u" + strings.ToLower(rand.Text()[:15]) }

// randomBytes returns n arbitrary bytes, the same each time.
func randomBytes(n int) string {
	data := make([]byte, n)
	_, _ = mathrand.NewChaCha8([32]byte{}).Read(data)
	return string(data)
}

// sequence returns what `seq 1 n` prints.
func sequence(n int) string {
	text := make([]byte, 0, 8*n)
	for i := range int64(n) {
		text = append(strconv.AppendInt(text, i+1, 10), '\n')
	}
	return string(text)
}

// A writerFunc is a function as an io.Writer.
type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
