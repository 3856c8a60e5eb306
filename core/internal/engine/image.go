package engine

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

func (h *handle) Image(ctx context.Context) (control.Image, error) {
	record, err := h.record(ctx)
	if err != nil {
		return control.Image{}, err
	}
	settings, err := h.engine.dir.Settings(h.id)
	if err != nil {
		return control.Image{}, err
	}
	inputs := fmt.Appendf(nil, "%q %q %q %q %t %v",
		record.Backend, record.Image, record.ImageID, record.ImageLayers, record.Toolchains, record.Baseline.Layers)
	if fingerprinter, ok := h.backend.Driver.(driver.Fingerprinter); ok {
		beneath := driver.Spec{Image: record.Image.String(), Toolchains: record.Toolchains}
		fingerprint, err := fingerprinter.Fingerprint(ctx, beneath)
		if err != nil {
			return control.Image{}, err
		}
		inputs = append(inputs, fingerprint...)
	}
	return control.Image{Fingerprint: fmt.Sprintf("%x", sha256.Sum256(inputs)), Config: settings.Image}, nil
}

// imageConfig returns the settings of what a machine boots, and whether they are those of a
// snapshot, in place of its image's own.
func imageConfig(plan bootPlan, machine *driver.Machine) (config driver.ImageConfig, isSnapshots bool) {
	if plan.snapshot != nil && plan.snapshot.Config != nil {
		return *plan.snapshot.Config, true
	}
	if json.Unmarshal(machine.Config, &config) != nil { // A driver need not know more than these.
		config = driver.ImageConfig{Env: machine.Env, User: machine.User, WorkingDir: machine.Workdir}
	}
	return config, false
}

// snapshotConfig returns the settings that the sandbox's snapshots must pass on, or nil.
func (h *handle) snapshotConfig() (*driver.ImageConfig, error) {
	settings, err := h.engine.dir.Settings(h.id)
	if errors.Is(err, fault.NotFound) || err == nil && !settings.IsSnapshotConfig {
		return nil, nil
	}
	return &settings.Image, err
}
