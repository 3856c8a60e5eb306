package kubernetes

import (
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/filelock"
)

const lockKind = "lock"

// locks keeps each lock as a Lease whose holder is a session. Only the session is renewed,
// so a replica can hold thousands of locks for the price of one.
type locks struct {
	objects
	logger *slog.Logger
	tasks  sync.WaitGroup // the renewals, and the releases that are being tried again

	starting sync.Mutex // guards current, and is held while a session starts
	current  *session   // nil until the first lock

	mu   sync.Mutex          // guards held
	held map[string]*session // by name, the locks that are held or being taken
}

func newLocks(objects objects, logger *slog.Logger) *locks {
	return &locks{objects: objects, logger: logger, held: make(map[string]*session)}
}

// close waits until the session has ended, which it does with the objects' context.
func (l *locks) close() { l.tasks.Wait() }

func (l *locks) TryLock(name string) (unlock func(), err error) {
	holder, err := l.session()
	if err != nil {
		return nil, err
	}
	if !l.reserve(name, holder) {
		return nil, filelock.ErrBusy
	}
	lease, err := l.acquire(name, holder)
	switch {
	case errors.Is(err, filelock.ErrBusy):
		l.forget(name)
		return nil, err
	case err != nil:
		l.releaseLater(name, holder) // The request may have taken effect all the same.
		return nil, err
	}
	return sync.OnceFunc(func() {
		if l.deleteUnchanged(lease) != nil {
			l.releaseLater(name, holder)
			return
		}
		l.forget(name)
	}), nil
}

// reserve reports whether no other caller in this process has a lock, and keeps them from it.
func (l *locks) reserve(name string, holder *session) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held[name] != nil {
		return false
	}
	l.held[name] = holder
	return true
}

func (l *locks) forget(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.held, name)
}

// acquire makes a lock's Lease, in place of one whose holder has died if need be.
func (l *locks) acquire(name string, holder *session) (*coordinationv1.Lease, error) {
	lease := &coordinationv1.Lease{
		ObjectMeta: l.meta(lockKind, name, nil),
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &holder.name, AcquireTime: new(metav1.NowMicro())},
	}
	for {
		acquired := new(coordinationv1.Lease)
		err := do(l.ctx, l.api.request(http.MethodPost, leases).Body(lease), acquired)
		if !errors.Is(err, fault.Exists) {
			return acquired, err
		}
		taken, err := l.lease(lease.Name)
		if err == nil && holderOf(taken) == holder.name {
			return taken, nil // An earlier request took effect after all. No caller here has it.
		}
		if err == nil {
			err = l.deleteIfAbandoned(taken)
		}
		if err != nil && !errors.Is(err, fault.NotFound) {
			return nil, err
		}
	}
}

// deleteIfAbandoned deletes a lock whose holder has died. Otherwise it fails with ErrBusy.
func (l *locks) deleteIfAbandoned(lock *coordinationv1.Lease) error {
	lives, err := l.sessionLives(holderOf(lock))
	if err != nil {
		return err
	}
	if lives {
		return filelock.ErrBusy
	}
	return l.deleteUnchanged(lock)
}

func holderOf(lease *coordinationv1.Lease) string {
	if lease.Spec.HolderIdentity == nil {
		return ""
	}
	return *lease.Spec.HolderIdentity
}

func (l *locks) lease(name string) (*coordinationv1.Lease, error) {
	lease := new(coordinationv1.Lease)
	return lease, do(l.ctx, l.api.request(http.MethodGet, leases).Name(name), lease)
}

// deleteUnchanged deletes a Lease, unless it has gone or changed since it was read.
func (l *locks) deleteUnchanged(lease *coordinationv1.Lease) error {
	options := metav1.NewRVDeletionPrecondition(lease.ResourceVersion)
	err := do(l.ctx, l.api.request(http.MethodDelete, leases).Name(lease.Name).Body(options), nil)
	if errors.Is(err, fault.NotFound) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// releaseLater keeps trying to release a lock that a session may hold. Nobody else could
// ever take it otherwise, since the session lives on.
func (l *locks) releaseLater(name string, holder *session) {
	if l.ctx.Err() != nil {
		return // The session is ending, which releases it.
	}
	l.tasks.Go(func() {
		defer l.forget(name)
		for {
			select {
			case <-time.After(time.Second):
			case <-l.ctx.Done():
				return
			}
			lease, err := l.lease(l.name(lockKind, name))
			if err == nil && holderOf(lease) == holder.name {
				err = l.deleteUnchanged(lease)
			}
			if err == nil || errors.Is(err, fault.NotFound) {
				return
			}
		}
	})
}

// checkGuard fails if a key is guarded by a lock that another replica may have taken over.
func (l *locks) checkGuard(key string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for name, holder := range l.held {
		if strings.Contains(key, name) && !holder.isSure() {
			unsure := fault.Unavailable.Errorf("this replica lost touch with the cluster, and may no longer hold its lock")
			return fault.WithHint(unsure, "try again")
		}
	}
	return nil
}

// prune deletes the sessions that have died, and their locks.
func (l *locks) prune() error {
	var list coordinationv1.LeaseList
	if err := do(l.ctx, l.list(leases, nil), &list); err != nil {
		return err
	}
	lives := make(map[string]bool) // by session
	for i := range list.Items {
		lease := &list.Items[i]
		holder := holderOf(lease)
		if _, isKnown := lives[holder]; !isKnown {
			found, err := l.sessionLives(holder)
			if err != nil {
				return err
			}
			lives[holder] = found
		}
		if lives[holder] {
			l.releaseIfForgotten(lease)
			continue
		}
		if err := l.deleteUnchanged(lease); err != nil {
			return err
		}
	}
	return nil
}

// releaseIfForgotten releases a lock that this replica's session holds and no caller has, as
// after a request that took effect long after it was given up.
func (l *locks) releaseIfForgotten(lease *coordinationv1.Lease) {
	l.starting.Lock()
	own := l.current
	l.starting.Unlock()
	if own == nil || holderOf(lease) != own.name || lease.Name == own.name {
		return
	}
	if name := lease.Annotations[keyAnnotation]; l.reserve(name, own) {
		defer l.forget(name)
		_ = l.deleteUnchanged(lease) // The next sweep tries again.
	}
}
