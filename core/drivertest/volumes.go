package drivertest

import (
	"context"
	"errors"
	"slices"

	"github.com/tiffin-sandbox/tiffin/core"
)

var volumeChecks = []check{
	{"outlives sandboxes", checkVolumeOutlives},
	{"any user may write", checkVolumeUsers},
	{"a part of one", checkVolumeSubPath},
	{"create, list and remove", checkVolumeLifecycle},
}

// volume returns a name whose volume, if there is one, is removed at the end.
func (t *harness) volume() string {
	name := unique()
	t.Cleanup(func() {
		err := t.client.RemoveVolume(context.WithoutCancel(t.ctx), name)
		if err != nil && !errors.Is(err, core.ErrNotFound) && !errors.Is(err, core.ErrUnsupported) {
			t.Error(err)
		}
	})
	return name
}

func (t *harness) hasVolume(name string) bool {
	volumes, err := t.client.Volumes(t.ctx)
	t.ok(err)
	return slices.ContainsFunc(volumes, func(v core.Volume) bool { return v.Name == name })
}

func checkVolumeOutlives(t *harness) {
	name := t.volume()
	writer := t.createWith(Volumes, core.Spec{Mounts: []core.Mount{{Volume: name, Target: "/mnt/a", Writable: true}}})
	writer.sh("mkdir /mnt/a/sub && printf kept >/mnt/a/sub/file")
	t.fails("RemoveVolume while mounted", t.client.RemoveVolume(t.ctx, name), core.ErrInvalid, writer.ID())
	t.ok(writer.Kill(t.ctx))

	reader := t.create(core.Spec{Mounts: []core.Mount{{Volume: name, Target: "/mnt/b"}}})
	reader.expect("cat /mnt/b/sub/file", "kept")
	reader.refuses(core.Shell("touch /mnt/b/new"))
	t.ok(reader.Kill(t.ctx))
}

func checkVolumeUsers(t *harness) {
	mounts := []core.Mount{{Volume: t.volume(), Target: "/mnt/a", Writable: true}}
	sb := t.createWith(Volumes, core.Spec{Mounts: mounts})
	const script = "mkdir -m 700 own && touch own/file && stat -c %u own/file"
	res, err := sb.Commands.Run(t.ctx, core.Command{Script: script, User: "1000", Dir: "/mnt/a"})
	t.ok(sb.Kill(t.ctx))
	t.needs(Users, err)
	t.equal("the owner", res.Stdout, "1000\n")
}

func checkVolumeLifecycle(t *harness) {
	name := t.volume()
	t.needs(Volumes, t.client.CreateVolume(t.ctx, name))
	t.equal("listed", t.hasVolume(name), true)
	t.fails("a second CreateVolume", t.client.CreateVolume(t.ctx, name), core.ErrExists, name)
	t.fails("a path for a name", t.client.RemoveVolume(t.ctx, "../"+name), core.ErrInvalid)

	t.ok(t.client.RemoveVolume(t.ctx, name))
	t.eventually("the volume goes", func() bool { return !t.hasVolume(name) })
	t.fails("a second RemoveVolume", t.client.RemoveVolume(t.ctx, name), core.ErrNotFound, name)
}

func checkVolumeSubPath(t *harness) {
	name := t.volume()
	part := func(subPath string) core.Spec {
		return core.Spec{Mounts: []core.Mount{{Volume: name, SubPath: subPath, Target: "/data", Writable: true}}}
	}
	whole := t.createWith(Volumes, part(""))
	whole.sh("mkdir /data/a; echo inside >/data/a/f")
	sb, err := t.tryCreate(t.client, part("a"))
	if t.client.Capabilities().VolumeSubPaths {
		t.ok(err)
		sb.expect("cat /data/f; echo new >/data/g", "inside\n")
		whole.expect("cat /data/a/g", "new\n")
		t.ok(sb.Kill(t.ctx))
	} else {
		t.fails("a part of a volume", err, core.ErrUnsupported)
	}
	t.fails("a path that leaves the volume", part("../other").Validate(), core.ErrInvalid)
	t.ok(whole.Kill(t.ctx))
	t.ok(t.client.RemoveVolume(t.ctx, name))
}
