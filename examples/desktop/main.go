// Desktop runs an X desktop in a sandbox and does, over VNC, what a computer-use agent
// does: it takes a screenshot, finds a button in it, and clicks.
package main

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"log"
	"os"
	"strings"
	"time"

	_ "github.com/tiffin-sandbox/tiffin/adapters/all"
	"github.com/tiffin-sandbox/tiffin/core"
)

const (
	setup = `command -v Xvfb && command -v x11vnc && command -v xmessage ||
{ apt-get update && apt-get install -y --no-install-recommends xvfb x11vnc x11-utils; }`

	// desktop prints the label of the button that gets clicked. VNC needs no password,
	// since only Sandbox.Dial reaches it.
	desktop = `set -e
mkfifo /tmp/ready
Xvfb :0 -screen 0 480x270x24 -noreset -displayfd 3 3>/tmp/ready &
read -r _ </tmp/ready
export DISPLAY=:0
x11vnc -localhost -forever -nopw -quiet -rfbport 5900 >&2 &
xmessage -center -print -buttons Cancel:0,Deploy:0 -bg ivory -xrm 'xmessage*Deploy.background: #40c060' \
	-xrm '*Command.internalWidth: 32' -xrm '*Command.internalHeight: 8' -xrm '*message.borderWidth: 0' \
	'Deploy release 42 to staging?'`
)

var green = color.RGBA{0x40, 0xc0, 0x60, 0xff}

func main() {
	clicked, err := run(context.Background(), core.Options{}, "desktop.png")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("The dialog in desktop.png got a click on %q.\n", clicked)
}

func run(ctx context.Context, opts core.Options, screenshot string) (clicked string, err error) {
	client, err := core.Open(ctx, opts)
	if err != nil {
		return "", err
	}
	defer client.Close()
	sb, err := client.Create(ctx, core.Spec{Setup: setup, Ephemeral: true})
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	dialog, err := sb.Commands.Start(ctx, core.Shell(desktop))
	if err != nil {
		return "", err
	}

	screen, err := connect(ctx, sb, 5900)
	if err != nil {
		return "", fmt.Errorf("connect to VNC: %w", err)
	}
	defer screen.Close()
	shot, button, err := awaitButton(screen)
	if err != nil {
		return "", fmt.Errorf("look for the button: %w", err)
	}
	if err := screen.click(button.Min.Add(button.Size().Div(2))); err != nil {
		return "", err
	}
	res, err := dialog.Wait(ctx)
	if err != nil {
		return "", err
	}

	var encoded bytes.Buffer
	if err := png.Encode(&encoded, shot); err != nil {
		return "", err
	}
	return strings.TrimSpace(res.Stdout), os.WriteFile(screenshot, encoded.Bytes(), 0o644)
}

// awaitButton takes screenshots until the screen stands still and has a green button.
func awaitButton(screen *screen) (*image.RGBA, image.Rectangle, error) {
	var last []byte
	for {
		shot, err := screen.capture()
		button := find(shot, green)
		if err != nil || !button.Empty() && bytes.Equal(shot.Pix, last) {
			return shot, button, err
		}
		last = shot.Pix
		time.Sleep(200 * time.Millisecond)
	}
}

// find returns the box around the pixels of one colour. An agent would ask its model.
func find(shot *image.RGBA, want color.RGBA) (box image.Rectangle) {
	for y := range shot.Rect.Dy() {
		for x := range shot.Rect.Dx() {
			if shot.RGBAAt(x, y) == want {
				box = box.Union(image.Rect(x, y, x+1, y+1))
			}
		}
	}
	return box
}
