package images_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/tiffin-sandbox/tiffin/adapters/images"
)

// An adapter that boots from a disk turns an image into one tar stream.
func Example() {
	ctx := context.Background()
	store := images.Store{Home: os.Getenv("TIFFIN_HOME")}
	img, err := store.Get(ctx, "python:3.13-slim")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Fprintln(os.Stderr, img.ID, img.Config.Env)
	if err := images.Flatten(ctx, os.Stdout, img.Layers); err != nil {
		log.Fatal(err)
	}
}

func ExampleStore_Lookup() {
	_, err := images.Store{Home: "/nonexistent"}.Lookup("docker.io/library/python:3.13-slim")
	fmt.Println(err)
	// Output: the image python:3.13-slim is not stored (`tiffin image ls` lists those that are)
}
