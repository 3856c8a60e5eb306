package server

import (
	"bytes"
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/pelletier/go-toml/v2"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/textfile"
)

// configVersion is the format of the file. Adding a key does not change it.
const configVersion = 1

// minSize is the least that is taken for a size, and not for one that lacks its unit.
const minSize = 16 << 10

// ExampleConfig is a commented configuration file that changes no default.
//
//go:embed tiffin.toml
var ExampleConfig string

// Config is the server's configuration. [ExampleConfig] explains each key. Start
// from [DefaultConfig] or [LoadConfig]: here a zero limit is no limit.
type Config struct {
	Version int    `toml:"version"`
	Listen  string `toml:"listen"`
	Backend string `toml:"backend"`
	Image   string `toml:"image"`

	TLS     TLS     `toml:"tls"`
	Keys    []Key   `toml:"keys"`
	Allow   Allow   `toml:"allow"`
	Limits  Limits  `toml:"limits"`
	Preview Preview `toml:"preview"`
	Pools   []Pool  `toml:"pools"`
	MCP     MCP     `toml:"mcp"`
	E2B     E2B     `toml:"e2b"`
	Log     Log     `toml:"log"`

	// Private is for a server that one program starts for itself: see [PrivateConfig].
	Private bool `toml:"-"`
}

// TLS names the server's certificate and its key, as PEM files.
type TLS struct {
	CertFile string `toml:"cert_file"`
	KeyFile  string `toml:"key_file"`
}

// A Key lets a client in. Keys of one Name share their sandboxes. Exactly one of
// the other fields gives the key.
type Key struct {
	Name  string `toml:"name"`
	Value string `toml:"value"`
	File  string `toml:"file"`
	Env   string `toml:"env"`
	// Operator has the console show this key the sandboxes of every key.
	Operator bool `toml:"operator"`
}

// Allow is what clients may use.
type Allow struct {
	Images    []string   `toml:"images"`
	HostPaths []HostPath `toml:"host_paths"`
	// Public allows every public address, and Hosts more, as network rules.
	Public bool     `toml:"public_network"`
	Hosts  []string `toml:"hosts"`
	// Secrets are NAME@HOST, where NAME is one of the server's environment variables.
	Secrets []string `toml:"secrets"`
}

// A HostPath is a file or folder that clients may mount.
type HostPath struct {
	Path     string `toml:"path"`
	Writable bool   `toml:"writable"`
}

// Limits are the most that clients may ask for.
type Limits struct {
	Memory   Size     `toml:"memory"`
	CPUs     float64  `toml:"cpus"`
	PIDs     int      `toml:"pids"`
	Disk     Size     `toml:"disk"`
	Lifetime Duration `toml:"lifetime"`
	// DefaultTTL is how long a sandbox with no TTL runs on after its last use.
	DefaultTTL Duration `toml:"default_ttl"`

	Sandboxes         int  `toml:"sandboxes"`
	Setups            int  `toml:"setups"`
	MCPSessionsPerKey int  `toml:"mcp_sessions_per_key"`
	SandboxesPerKey   int  `toml:"sandboxes_per_key"`
	SnapshotsPerKey   int  `toml:"snapshots_per_key"`
	VolumesPerKey     int  `toml:"volumes_per_key"`
	Request           Size `toml:"request"`

	// StoragePerKey bounds the bytes of a key's sandboxes, snapshots, volumes and trails.
	StoragePerKey Size `toml:"storage_per_key"`
	// Reserve is the room on the state folder's disk that is kept for the server's records.
	Reserve Size `toml:"reserve"`
}

// Preview says where sandboxes' ports are offered.
type Preview struct {
	// URL is an origin. A port's is that with "PORT-ID." before its host. The default
	// is localhost, with the server's own scheme and port.
	URL string `toml:"url"`
}

// A Pool keeps sandboxes of an image ready.
type Pool struct {
	Image string `toml:"image"`
	Size  int    `toml:"size"`
}

// MCP describes the sandboxes of MCP clients, which must be within [Allow].
type MCP struct {
	Image string `toml:"image"`
	// Allow holds network rules.
	Allow []string `toml:"allow"`
}

// E2B describes the sandboxes of E2B's SDKs.
type E2B struct {
	// Templates gives the image or snapshot for each name. Clients may use these
	// whatever [Allow] says.
	Templates map[string]string `toml:"templates"`
	// PublicPorts lets anyone who knows a sandbox's id reach its ports, as on E2B.
	PublicPorts bool `toml:"public_ports"`
}

// Log says how `tiffin serve` logs.
type Log struct {
	// Format is "text" or "json".
	Format string     `toml:"format"`
	Level  slog.Level `toml:"level"`
}

// A Size is bytes, written as "512M" or "2G".
type Size int64

// UnmarshalText parses a size, in powers of 1024.
func (s *Size) UnmarshalText(text []byte) error {
	n, err := units.RAMInBytes(string(text))
	if err != nil || n < 0 {
		return fmt.Errorf(`%q is not a size such as "512M" or "2G"`, text)
	}
	*s = Size(n)
	return nil
}

// A Duration is written as "90s" or "24h". It is a struct so that a bare number,
// which would be nanoseconds, is refused.
type Duration struct{ time.Duration }

// UnmarshalText parses a duration.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	d.Duration, err = time.ParseDuration(string(text))
	if err != nil || d.Duration < 0 {
		return fmt.Errorf(`%q is not a duration such as "90s" or "24h"`, text)
	}
	return nil
}

// DefaultConfig returns the configuration of a server with no file.
func DefaultConfig() Config {
	return Config{
		Version: configVersion,
		Listen:  "127.0.0.1:8080",
		Allow:   Allow{Images: []string{"*"}, Public: true},
		Limits: Limits{
			Memory: 16 << 30, PIDs: 8192, Disk: 10 << 30,
			Lifetime: Duration{24 * time.Hour}, DefaultTTL: Duration{15 * time.Minute},
			Sandboxes: 256, Setups: 64, MCPSessionsPerKey: 256,
			SnapshotsPerKey: 256, VolumesPerKey: 64, Request: 32 << 20,
			StoragePerKey: 50 << 30, Reserve: 512 << 20,
		},
		E2B: E2B{PublicPorts: true},
		Log: Log{Format: "text"},
	}
}

// PrivateConfig returns the configuration of a server that one program starts for
// itself. Like that program, its client may use any image, host path, network and
// secret. Sandboxes with no TTL end with the server, or stop if they have a name or labels.
func PrivateConfig() Config {
	cfg := DefaultConfig()
	cfg.Private, cfg.Listen, cfg.Log.Level = true, "127.0.0.1:0", slog.LevelWarn
	cfg.Limits = Limits{DefaultTTL: cfg.Limits.DefaultTTL, Request: cfg.Limits.Request}
	return cfg
}

// LoadConfig reads a TOML file over the defaults. Relative paths in it begin at its
// folder. An unknown key is an error.
func LoadConfig(path string) (Config, error) {
	cfg := DefaultConfig()
	data, err := os.ReadFile(path)
	if err != nil {
		return cfg, fmt.Errorf("read the configuration (`tiffin init-config` writes one): %w", err)
	}
	if err := cfg.parse(data); err != nil {
		return cfg, fault.Invalid.Errorf("%s: %w", path, err)
	}
	paths := []*string{&cfg.TLS.CertFile, &cfg.TLS.KeyFile}
	for i := range cfg.Keys {
		paths = append(paths, &cfg.Keys[i].File)
	}
	for i := range cfg.Allow.HostPaths {
		paths = append(paths, &cfg.Allow.HostPaths[i].Path)
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	for _, p := range paths {
		if *p != "" && !filepath.IsAbs(*p) {
			*p = filepath.Join(dir, *p)
		}
	}
	return cfg, err
}

func (c *Config) parse(data []byte) error {
	err := toml.NewDecoder(textfile.NewReader(bytes.NewReader(data))).DisallowUnknownFields().Decode(c)
	if c.Version > configVersion {
		return fmt.Errorf("it has version %d and this Tiffin reads up to %d: upgrade Tiffin", c.Version, configVersion)
	}
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		key := strings.Join(unknown.Errors[0].Key(), ".")
		return fmt.Errorf("line %d: unknown key %q (`tiffin init-config -` shows them all)", line, key)
	}
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		return fmt.Errorf("line %d: %s", line, strings.TrimPrefix(bad.Error(), "toml: "))
	}
	return cmp.Or(err, c.validate())
}

// validate checks what no later step would.
func (c *Config) validate() error {
	l := c.Limits
	switch {
	case c.Listen == "": // An empty address would mean every interface.
		return errors.New(`listen: give "HOST:PORT" or "unix:PATH", or leave the key out`)
	case (c.TLS.CertFile == "") != (c.TLS.KeyFile == ""):
		return errors.New("tls: give both cert_file and key_file")
	case c.Log.Format != "text" && c.Log.Format != "json":
		return fmt.Errorf(`log.format: %q is not "text" or "json"`, c.Log.Format)
	case l.CPUs < 0, min(l.Memory, l.Disk, l.Request, l.StoragePerKey, l.Reserve) < 0,
		min(l.PIDs, l.Sandboxes, l.Setups) < 0,
		min(l.MCPSessionsPerKey, l.SandboxesPerKey, l.SnapshotsPerKey, l.VolumesPerKey) < 0:
		return errors.New("limits: none may be negative; 0 is no limit")
	}
	sizes := map[string]Size{
		"memory": l.Memory, "disk": l.Disk, "request": l.Request,
		"storage_per_key": l.StoragePerKey, "reserve": l.Reserve,
	}
	for key, size := range sizes {
		if size > 0 && size < minSize {
			return fmt.Errorf(`limits.%s: %d is in bytes: give a unit, as in "%[2]dM" or "%[2]dG"`, key, size)
		}
	}
	for name, image := range c.E2B.Templates {
		if name == "" || image == "" {
			return fmt.Errorf("e2b.templates: %q = %q lacks a name or an image", name, image)
		}
	}
	for _, p := range c.Allow.HostPaths {
		if p.Path == "" {
			return errors.New("allow.host_paths: each needs a path")
		}
	}
	return nil
}
