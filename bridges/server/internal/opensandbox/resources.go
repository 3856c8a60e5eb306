package opensandbox

import (
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// sdkLimits are what each SDK sends if its user names none.
var sdkLimits = core.Limits{CPUs: 1, Memory: 2 << 30}

func limitsOf(resources map[string]string) (limits core.Limits, err error) {
	for name, text := range resources {
		amount, ok := parseQuantity(text)
		switch {
		case name != "cpu" && name != "memory" && name != "ephemeral-storage":
			return limits, unsupported(
				"the resource " + strconv.Quote(name) + ": it limits cpu, memory and ephemeral-storage")
		case !ok || name != "cpu" && amount < 1:
			return limits, fault.Invalid.Errorf("resourceLimits.%s: %.40q is not an amount such as 2, 500m or 512Mi",
				name, text)
		case name == "cpu":
			limits.CPUs = amount
		case name == "memory":
			limits.Memory = int64(amount)
		default:
			limits.Disk = int64(amount)
		}
	}
	return limits, nil
}

var (
	quantityForm = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)([a-zA-Z]*)$`)
	units        = map[string]float64{
		"m": 1e-3, "": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12,
		"KB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12,
		"Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30, "Ti": 1 << 40,
	}
)

// parseQuantity reads a positive amount as Kubernetes writes it.
func parseQuantity(text string) (float64, bool) {
	parts := quantityForm.FindStringSubmatch(text)
	if parts == nil {
		return 0, false
	}
	amount, err := strconv.ParseFloat(parts[1], 64)
	amount *= units[parts[2]]
	return amount, err == nil && amount > 0 && amount < 1<<62
}

type volume struct {
	Name      string `json:"name"`
	MountPath string `json:"mountPath"`
	ReadOnly  bool   `json:"readOnly"`
	SubPath   string `json:"subPath"`

	Host *struct {
		Path string `json:"path"`
	} `json:"host"`
	PVC *struct {
		ClaimName         string   `json:"claimName"`
		CreateIfNotExists *bool    `json:"createIfNotExists"`
		DeleteAtEnd       bool     `json:"deleteOnSandboxTermination"`
		StorageClass      string   `json:"storageClass"`
		Storage           string   `json:"storage"`
		AccessModes       []string `json:"accessModes"`
	} `json:"pvc"`
	OSSFS map[string]any `json:"ossfs"`
}

func mountsOf(volumes []volume) (mounts []core.Mount, err error) {
	for _, v := range volumes {
		mount := core.Mount{Target: v.MountPath, Writable: !v.ReadOnly}
		switch {
		case v.OSSFS != nil:
			return nil, unsupported("ossfs volumes")
		case (v.Host == nil) == (v.PVC == nil):
			return nil, fault.Invalid.Errorf("the volume %.80q needs one of host and pvc", v.Name)
		case v.Host != nil && (!filepath.IsAbs(v.Host.Path) || v.SubPath != "" && !filepath.IsLocal(v.SubPath)):
			return nil, fault.Invalid.Errorf(
				"the volume %.80q needs an absolute host.path, and a subPath that stays beneath it", v.Name)
		case v.Host != nil:
			mount.Source = filepath.Join(v.Host.Path, v.SubPath)
		case v.PVC.DeleteAtEnd, v.PVC.StorageClass+v.PVC.Storage != "", len(v.PVC.AccessModes) > 0:
			return nil, unsupported("deleteOnSandboxTermination, storageClass, storage or accessModes on a pvc volume")
		default:
			mount.Volume, mount.SubPath = v.PVC.ClaimName, strings.TrimSuffix(v.SubPath, "/")
		}
		mounts = append(mounts, mount)
	}
	return mounts, nil
}

// findVolumes checks that those which must not be made exist.
func (c *call) findVolumes(volumes []volume) error {
	for _, v := range volumes {
		if v.PVC == nil || v.PVC.CreateIfNotExists == nil || *v.PVC.CreateIfNotExists {
			continue
		}
		have, err := c.key.Tenant.Volumes(c.ctx)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(have, func(other core.Volume) bool { return other.Name == v.PVC.ClaimName }) {
			return fault.Invalid.Errorf("there is no volume %.80q, and createIfNotExists is false", v.PVC.ClaimName)
		}
	}
	return nil
}
