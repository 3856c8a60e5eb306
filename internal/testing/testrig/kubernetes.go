package testrig

import (
	"crypto/rand"
	"os"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// Kubernetes points the environment's settings for the kubernetes backend at the
// rig's cluster, for this test and the programs that it starts.
func Kubernetes(tb testing.TB) {
	tb.Helper()
	tb.Setenv("KUBECONFIG", KubernetesSetting(tb, "TIFFIN_TEST_KUBECONFIG"))
	tb.Setenv("TIFFIN_KUBERNETES_INIT_IMAGE", KubernetesSetting(tb, "TIFFIN_TEST_KUBERNETES_INIT_IMAGE"))
}

// KubernetesImage pushes an image to the rig's registry, and returns the reference
// by which the node pulls it.
func KubernetesImage(tb testing.TB, image v1.Image) string {
	tb.Helper()
	digest, err := image.Digest()
	if err != nil {
		tb.Fatal(err)
	}
	tag, err := name.NewTag(KubernetesSetting(tb, "TIFFIN_TEST_KUBERNETES_REGISTRY")+"/test:"+digest.Hex[:16], name.Insecure)
	if err == nil {
		err = remote.Write(tag, image, remote.WithContext(tb.Context()))
	}
	if err != nil {
		tb.Fatal(err)
	}
	return tag.String()
}

// KubernetesSetting returns a variable that the Kubernetes rig exports.
func KubernetesSetting(tb testing.TB, variable string) string {
	tb.Helper()
	value := os.Getenv(variable)
	if value == "" {
		Missing(tb, "%s is not set: .ci/rigs/30-kubernetes.sh shows how to start a cluster", variable)
	}
	return value
}

// KubernetesRepository returns a repository in the rig's registry that no other test has.
func KubernetesRepository(tb testing.TB) string {
	tb.Helper()
	return KubernetesSetting(tb, "TIFFIN_TEST_KUBERNETES_REGISTRY") + "/layers-" + strings.ToLower(rand.Text())
}
