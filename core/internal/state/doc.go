// Package state stores what the host knows of its sandboxes, behind three interfaces:
// [Records], [Layers] and [AuditLog]. Each has an implementation in the state
// directory, which any number of processes may share. Records has a second one, for a
// runtime that keeps them itself. Replicas have their [Dir], their layers and their
// audit log in a store of package shared instead, under keys like the paths below.
//
// The state directory is laid out like this:
//
//	sandboxes/ID.lock      locked while the sandbox is created or its record changes
//	sandboxes/ID.backend   the backend's name, written before anything is created there
//	sandboxes/ID.owner     locked by the process that owns it, if it is ephemeral
//	sandboxes/ID.json      the record, replaced by rename
//	sandboxes/ID.settings  its variables and entrypoint, and a spare copy of the record
//	sandboxes/ID.gateway   where its secrets come from, if it has a network
//	sandboxes/ID.grant     the network rules set here, if a runtime keeps the record
//	sandboxes/ID.rollback  what it takes to finish a rollback, while one is under way
//	names/HASH             the id of the sandbox that has a tenant's name
//	ended/ID.json          why it ended, kept for as long as its audit trail
//	audit/ID.jsonl         the audit trail, one event a line, only ever appended to
//	audit/ID.older         the events before those, once there are many
//	reserve                room for records on a full disk; see [Reserve]
//	snapshots/             the layers and manifests; see [Location]
//
// The files beside a record are apart from it because a runtime may keep the record
// where others can read and write it. The reason for an end is apart because it is
// written without the lock.
//
// Every format has a version, which adding a field does not change. A later version
// is reported as unsupported and left alone, and is never taken for damage. Callers
// validate the ids that they pass, since ids become file names.
package state
