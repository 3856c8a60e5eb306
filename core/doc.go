// Package core makes disposable Linux sandboxes and runs untrusted code in them.
//
// Import the adapters, open a [Client], and create a [Sandbox]:
//
//	import _ "github.com/tiffin-sandbox/tiffin/adapters/all"
//
//	client, err := core.Open(ctx, core.Options{})
//	defer client.Close()
//	sb, err := client.Create(ctx, core.Spec{})
//	defer sb.Kill(ctx)
//
//	err = sb.Files.Write(ctx, "job.py", src)
//	res, err := sb.Commands.Run(ctx, core.Shell("python3 job.py"))
//
// A command that ran and failed is a [Result], not an error. Errors have
// classes, such as [ErrNotFound], for errors.Is. All methods are safe for
// concurrent use.
//
// There is no daemon. Sandboxes are recorded in a state folder, so any process
// of the same user can list them, connect to them and kill them.
package core
