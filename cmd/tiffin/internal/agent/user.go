package agent

import (
	"context"
	"errors"
	"fmt"

	"github.com/tiffin-sandbox/tiffin/core"
)

const (
	// ordinaryUser is who the CLI runs as. Every image takes a number.
	ordinaryUser = "1000:1000"
	root         = "0:0"
)

// settleUser gives user 1000 a name, a home and the right to use sudo, where it lacks them.
const settleUser = `set -e
name=$(awk -F: '$3 == 1000 { print $1; exit }' /etc/passwd)
home=$(awk -F: '$3 == 1000 { print $6; exit }' /etc/passwd)
if [ -z "$name" ] || [ "$home" = /tmp ]; then
	name=${name:-user} home=/home/user
	shell=$(command -v bash || echo /bin/sh)
	accounts=$(awk -F: '$3 != 1000' /etc/passwd)
	printf '%s\n' "$accounts" "$name:x:1000:1000::$home:$shell" >/etc/passwd
fi
mkdir -p "$home" /etc/sudoers.d
chown 1000:1000 "$home"
echo "$name ALL=(ALL:ALL) NOPASSWD: ALL" >/etc/sudoers.d/agent
chmod 440 /etc/sudoers.d/agent
`

// Create creates the sandbox of an agent. Unless spec names a user, that is an ordinary one
// with a home, or the sandbox's root on a machine that has no other.
func Create(ctx context.Context, client *core.Client, spec core.Spec) (*core.Sandbox, error) {
	if spec.User != "" {
		return client.Create(ctx, spec)
	}
	asUser := spec
	asUser.User = ordinaryUser
	sb, err := client.Create(ctx, asUser)
	if errors.Is(err, core.ErrUnsupported) {
		return client.Create(ctx, spec) // If the user was not the cause, this fails too.
	}
	if err != nil {
		return nil, err
	}
	if err := runScript(ctx, sb, core.Command{Script: settleUser, User: root}); err != nil {
		return nil, errors.Join(fmt.Errorf("add a user to the image: %w", err), sb.Kill(ctx))
	}
	return sb, nil
}
