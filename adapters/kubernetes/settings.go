package kubernetes

import (
	"cmp"
	"errors"
	"os"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/textfile"
)

const variablePrefix = "TIFFIN_KUBERNETES_"

// resolve fills in the fields that are zero, and checks them all.
func (a *Adapter) resolve() error {
	err := errors.Join(
		setting(&a.Context, "CONTEXT", parseText, ""),
		setting(&a.Namespace, "NAMESPACE", parseText, ""),
		setting(&a.Group, "GROUP", parseText, "default"),
		setting(&a.QPS, "QPS", parseRate, 50),
		setting(&a.Registry, "REGISTRY", parseText, ""),
		setting(&a.InitImage, "INIT_IMAGE", parseText, "busybox:1.37"),
		setting(&a.RuntimeClass, "RUNTIME_CLASS", parseText, ""),
		setting(&a.Template, "POD_TEMPLATE", readTemplate, &corev1.PodTemplateSpec{}),
		setting(&a.Patience, "PATIENCE", time.ParseDuration, 15*time.Second),
		setting(&a.NetworkPolicyEnforced, "NETWORK_POLICY_ENFORCED", parseSwitch, false),
		setting(&a.StorageClass, "STORAGE_CLASS", parseText, ""),
		setting(&a.VolumeSize, "VOLUME_SIZE", parseSize, 10<<30),
		setting(&a.SharedVolumes, "SHARED_VOLUMES", parseSwitch, false),
	)
	switch {
	case err != nil:
		return err
	case len(validation.IsDNS1123Label(a.Group)) > 0:
		return fault.Invalid.Errorf("the group %q is not up to 63 lower-case letters, digits and inner hyphens",
			a.Group)
	case a.Patience < 0 || a.VolumeSize < 0:
		return fault.Invalid.Errorf("the patience and the volume size may not be negative")
	}
	a.Template = a.Template.DeepCopy()
	if err := checkTemplate(&a.Template.Spec); err != nil {
		return fault.Invalid.Errorf("the pod template %w", err)
	}
	return a.findCluster()
}

// setting gives a field that is zero the value of its variable, or else fallback.
func setting[T comparable](field *T, variable string, parse func(string) (T, error), fallback T) (err error) {
	var zero T
	if text := strings.TrimSpace(os.Getenv(variablePrefix + variable)); text != "" && *field == zero {
		if *field, err = parse(text); err != nil {
			return fault.Invalid.Errorf("%s%s: %w", variablePrefix, variable, err)
		}
	}
	*field = cmp.Or(*field, fallback)
	return nil
}

func parseText(text string) (string, error) { return text, nil }

func parseSwitch(text string) (bool, error) {
	on, err := strconv.ParseBool(text)
	if err != nil {
		return false, errors.New("give true or false")
	}
	return on, nil
}

func parseRate(text string) (float32, error) {
	rate, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return 0, errors.New("give a whole number of requests a second")
	}
	return float32(rate), nil
}

func parseSize(text string) (int64, error) {
	size, err := resource.ParseQuantity(text)
	if err != nil {
		return 0, errors.New("give a size such as 50Gi")
	}
	return size.Value(), nil
}

// readTemplate reads a Pod in YAML or JSON. A misspelt field is an error.
func readTemplate(path string) (*corev1.PodTemplateSpec, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var pod corev1.Pod
	if err := yaml.UnmarshalStrict([]byte(textfile.Decode(data)), &pod); err != nil {
		return nil, err
	}
	return &corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}, nil
}

// findCluster fills in Config and Namespace as kubectl would.
func (a *Adapter) findCluster() (err error) {
	if a.Config != nil {
		a.Namespace = cmp.Or(a.Namespace, corev1.NamespaceDefault)
		return nil
	}
	overrides := &clientcmd.ConfigOverrides{CurrentContext: a.Context}
	overrides.Context.Namespace = a.Namespace
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.MigrationRules, rules.WarnIfAllMissing = nil, false
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	a.Config, err = loader.ClientConfig()
	if err == nil {
		a.Namespace, _, err = loader.Namespace()
	}
	switch {
	case clientcmd.IsEmptyConfig(err):
		return fault.Unavailable.Errorf("no cluster is configured: set KUBECONFIG to the file that kubectl uses")
	case err != nil:
		return fault.Unavailable.Errorf("read the kubeconfig: %w", err)
	}
	return nil
}
