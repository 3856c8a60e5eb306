# shellcheck shell=sh
command -v python3 >/dev/null || exit 0

# Each project gets an environment of its own, which sees what the image has, even
# if that is in another.
export TIFFIN_OUTER_PYTHON="${TIFFIN_OUTER_PYTHON:-$(command -v python3)}"
VIRTUAL_ENV=$(mktemp -d "$TIFFIN_SCRATCH/venv.XXXXXX")
python3 -m venv --without-pip --system-site-packages "$VIRTUAL_ENV"
export VIRTUAL_ENV PATH="$VIRTUAL_ENV/bin:$PATH"
export PYTHONDONTWRITEBYTECODE=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore

# Without these, the image's own would run, outside the environment.
for tool in pip pip3 pytest; do
	printf '#!/bin/sh\nexec python -m %s "$@"\n' "${tool%3}" >"$VIRTUAL_ENV/bin/$tool"
	chmod +x "$VIRTUAL_ENV/bin/$tool"
done

# This makes a project importable that is not installed, or whose tests are in a folder.
python - <<'END' || python -m ensurepip >/dev/null 2>&1 || true
import glob, importlib.util, os, sys, sysconfig

outer = os.path.dirname(os.path.dirname(os.environ["TIFFIN_OUTER_PYTHON"]))
packages = glob.glob(outer + "/lib/python*/site-packages") if os.path.exists(outer + "/pyvenv.cfg") else []
with open(os.path.join(sysconfig.get_path("purelib"), "project.pth"), "w") as paths:
    print(os.path.abspath("src"), os.getcwd(), *packages, sep="\n", file=paths)
sys.exit(importlib.util.find_spec("pip") is None)
END

# The copy has no history from which to work out a version.
if grep -qsE 'setuptools.scm|hatch-vcs' pyproject.toml setup.py setup.cfg; then
	export SETUPTOOLS_SCM_PRETEND_VERSION="${SETUPTOOLS_SCM_PRETEND_VERSION:-999}"
fi
