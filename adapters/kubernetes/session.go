package kubernetes

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

const (
	sessionKind = "replica"

	// Others take a session for dead once it has gone leaseDuration with no renewal. Its own
	// replica stops relying on it after sureDuration. The difference is for clocks that
	// disagree, and for a write that is on its way.
	renewInterval = 3 * time.Second
	sureDuration  = 14 * time.Second
	leaseDuration = 20 * time.Second
)

// A session is a Lease that shows that a replica lives. Whoever finds it expired deletes it,
// so a replica that was only slow learns that its locks are lost, and starts another.
type session struct {
	name string
	// renewed is when the last renewal that worked was sent. It is nil once the Lease is gone.
	renewed atomic.Pointer[time.Time]
}

// isSure reports whether no other replica can have taken the session for dead.
func (s *session) isSure() bool {
	renewed := s.renewed.Load()
	return renewed != nil && time.Since(*renewed) < sureDuration
}

// session returns the replica's session, and starts one if it has none.
func (l *locks) session() (*session, error) {
	l.starting.Lock()
	defer l.starting.Unlock()
	if l.current != nil && l.current.renewed.Load() != nil {
		return l.current, nil
	}
	hostname, _ := os.Hostname() // It only tells an operator whose Lease this is.
	meta := l.meta(sessionKind, hostname+"/"+rand.Text(), nil)
	now := time.Now()
	lease := &coordinationv1.Lease{ObjectMeta: meta, Spec: coordinationv1.LeaseSpec{
		HolderIdentity:       &meta.Name,
		LeaseDurationSeconds: new(int32(leaseDuration / time.Second)),
		RenewTime:            new(metav1.NewMicroTime(now)),
	}}
	if err := do(l.ctx, l.api.request(http.MethodPost, leases).Body(lease), nil); err != nil {
		return nil, err
	}
	s := &session{name: meta.Name}
	s.renewed.Store(&now)
	l.current = s
	l.tasks.Go(func() { l.keepAlive(s) })
	return s, nil
}

// keepAlive renews a session until it is lost, or ends it when the driver closes.
func (l *locks) keepAlive(s *session) {
	ticker := time.NewTicker(renewInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-l.ctx.Done():
			l.end(s)
			return
		}
		err := l.renew(s)
		if errors.Is(err, fault.NotFound) {
			l.logger.Warn("another replica took this one for dead, and may have its locks")
			s.renewed.Store(nil)
			return
		}
		if err != nil && l.ctx.Err() == nil {
			l.logger.Warn("cannot renew this replica's lease", "error", err)
		}
	}
}

func (l *locks) renew(s *session) error {
	ctx, cancel := context.WithTimeout(l.ctx, sureDuration/2)
	defer cancel()
	now := time.Now()
	patch := fmt.Appendf(nil, `{"spec":{"renewTime":%q}}`, now.UTC().Format(metav1.RFC3339Micro))
	request := l.api.request(http.MethodPatch, leases).Name(s.name).Body(patch)
	// A replica that is busy must not wait in line to say that it lives.
	request.SetHeader("Content-Type", string(types.MergePatchType)).Throttle(nil)
	if err := do(ctx, request, nil); err != nil {
		return err
	}
	s.renewed.Store(&now)
	return nil
}

// end deletes a session, which frees its locks at once. If that fails, it expires.
func (l *locks) end(s *session) {
	s.renewed.Store(nil)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(l.ctx), renewInterval)
	defer cancel()
	_ = do(ctx, l.api.request(http.MethodDelete, leases).Name(s.name), nil)
}

// sessionLives reports whether a session does. It deletes one that has expired.
func (l *locks) sessionLives(name string) (bool, error) {
	for name != "" {
		lease, err := l.lease(name)
		if errors.Is(err, fault.NotFound) {
			break
		}
		if err != nil {
			return false, err
		}
		if renewed := lease.Spec.RenewTime; renewed != nil && time.Since(renewed.Time) < leaseDuration {
			return true, nil
		}
		// It is dead only once it is gone, and a renewal may yet come first.
		if err := l.deleteUnchanged(lease); err != nil {
			return false, err
		}
	}
	return false, nil
}
