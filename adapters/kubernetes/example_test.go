package kubernetes_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"

	"github.com/tiffin-sandbox/tiffin/adapters/kubernetes"
	"github.com/tiffin-sandbox/tiffin/core"
)

func Example() {
	ctx := context.Background()
	client, err := core.Open(ctx, core.Options{Adapter: kubernetes.Adapter{
		Namespace: "tiffin",
		Template: &corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			NodeSelector:     map[string]string{"pool": "sandboxes"},
			ImagePullSecrets: []corev1.LocalObjectReference{{Name: "registry"}},
		}},
	}})
	if err != nil {
		log.Print(err)
		return
	}
	defer client.Close()

	sb, err := client.Create(ctx, core.Spec{Image: "python:3.13-slim", Ephemeral: true})
	if err != nil {
		log.Print(err)
		return
	}
	res, err := sb.Commands.Run(ctx, core.Exec("python", "--version"))
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Print(res.Stdout)
}
