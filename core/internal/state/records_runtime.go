package state

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// policyMaxAge is how long a gateway may miss a change that another machine made.
const policyMaxAge = time.Second

// runtimeRecords keeps records in a runtime, such as a cluster, so that clients on
// any machine can use the sandboxes.
//
// The state directory has at most a copy, which may be stale. The copy tells a client
// of another backend where to ask, and stands in while the sandbox has no machine.
//
// Whoever can write to the runtime can rewrite a record, and a gateway dials from this
// machine. So the state directory also keeps a grant: the network rules that its own
// clients gave the sandbox. A gateway allows only what the grant and the record both
// do, and nothing ever passes from a record into a grant.
type runtimeRecords struct {
	backend string
	keeper  driver.RecordKeeper
	dir     *Dir
	logger  *slog.Logger
}

// NewRuntimeRecords returns the Records of a backend whose driver keeps them.
func NewRuntimeRecords(backend string, keeper driver.RecordKeeper, dir *Dir, logger *slog.Logger) Records {
	return &runtimeRecords{backend: backend, keeper: keeper, dir: dir, logger: logger}
}

func (*runtimeRecords) Shared() bool { return true }

func (k *runtimeRecords) Get(ctx context.Context, id string) (*Record, error) {
	data, err := k.keeper.ReadRecord(ctx, id)
	if errors.Is(err, fault.NotFound) {
		copied, copyErr := k.dir.Record(id)
		if copyErr == nil && k.standsAlone(copied) {
			return copied, nil
		}
	}
	if err != nil {
		return nil, err
	}
	return k.decode(id, data)
}

// standsAlone reports whether the state directory's copy is the record of a sandbox
// that has no machine, and so nothing in the runtime.
func (k *runtimeRecords) standsAlone(copied *Record) bool {
	return copied.hasRollback || copied.Saved != "" && k.dir.BackendOf(copied.ID) != ""
}

func (k *runtimeRecords) Put(ctx context.Context, r *Record) error {
	if r.Saved != "" && r.inRuntime == nil {
		return k.dir.writeRecord(r)
	}
	data, err := EncodeRecord(r)
	if err != nil {
		return err
	}
	swapped, err := k.keeper.SwapRecord(ctx, r.ID, r.inRuntime, data)
	if err != nil {
		return err
	}
	if !swapped {
		return ErrConflict
	}
	r.inRuntime = data
	return k.dir.writeRecord(r)
}

func (k *runtimeRecords) List(statuses map[string]driver.Status, inDir []*Record) []*Record {
	var records []*Record
	for _, copied := range inDir {
		if k.standsAlone(copied) && len(statuses[copied.ID].Record) == 0 {
			records = append(records, copied)
		}
	}
	for id, status := range statuses {
		if len(status.Record) == 0 || !IsSandboxID(id) {
			continue
		}
		r, err := k.decode(id, status.Record)
		if err != nil {
			k.logger.Warn("skipping a sandbox", "id", id, "error", err)
			continue
		}
		records = append(records, r)
	}
	return records
}

// IsStale spares a cluster a request for each connection. A change that was made on
// this machine shows at once, in the copy.
func (k *runtimeRecords) IsStale(r *Record, readAt time.Time) bool {
	if time.Since(readAt) >= policyMaxAge {
		return true
	}
	copied, err := k.dir.Record(r.ID)
	return err == nil && copied.Network.Revision > r.Network.Revision
}

func (k *runtimeRecords) ClaimExpired(ctx context.Context, r *Record) (bool, error) {
	if r.inRuntime == nil {
		return true, nil // No other machine has it, so the lock is enough.
	}
	r.Phase, r.Reason = Ended, r.expiryReason()
	err := k.Put(ctx, r)
	if errors.Is(err, ErrConflict) || errors.Is(err, fault.NotFound) {
		return false, nil
	}
	return err == nil, err
}

func (k *runtimeRecords) BeginRollback(r *Record, rollback Rollback) error {
	// The runtime's record will go with the machine, so the copy must be current.
	if err := k.dir.writeRecord(r); err != nil {
		return err
	}
	return k.dir.writeRollback(r.ID, rollback)
}

func (k *runtimeRecords) Grant(r *Record) (control.Network, error) { return k.dir.readGrant(r.ID) }

func (k *runtimeRecords) UpdateGrant(id string, change func(*control.Network) error) error {
	grant, err := k.dir.readGrant(id)
	if err != nil {
		return err
	}
	if err := change(&grant); err != nil {
		return err
	}
	return k.dir.writeGrant(id, grant)
}

// decode parses a record that the runtime holds. The record cannot choose its own id,
// which becomes a file name here, or its own backend.
func (k *runtimeRecords) decode(id string, data []byte) (*Record, error) {
	r, err := DecodeRecord(data)
	if err != nil {
		return nil, err
	}
	r.ID = id
	r.Backend = k.backend
	r.inRuntime = data
	k.dir.addLocalState(r)
	return r, nil
}
