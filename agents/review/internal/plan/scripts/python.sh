# shellcheck shell=sh
# The arguments are the least minor version of Python 3 that the project takes, and
# "locked" if a lock file says all that it needs.
command -v python3 >/dev/null || exit 0
export TIFFIN_OUTER_PYTHON="${TIFFIN_OUTER_PYTHON:-$(command -v python3)}"
export VIRTUAL_ENV="$TIFFIN_SCRATCH/venv$PWD/.env"
export PYTHONDONTWRITEBYTECODE=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
export UV_PROJECT_ENVIRONMENT="$VIRTUAL_ENV" UV_PYTHON="$VIRTUAL_ENV/bin/python" UV_LINK_MODE=copy
export PATH="$VIRTUAL_ENV/bin:$PATH"
[ ! -d "$VIRTUAL_ENV" ] || exit 0

# find_python prints the first interpreter that is new enough. It looks from the root, since
# pyenv fails in a folder whose .python-version it lacks.
find_python() (
	cd /
	for python in "$TIFFIN_OUTER_PYTHON" "python3.$1" "${PYENV_ROOT:-/none}"/versions/3.*/bin/python3; do
		"$python" -c "import sys; assert sys.version_info >= (3, $1); print(sys.executable)" 2>/dev/null && exit
	done
	echo "$TIFFIN_OUTER_PYTHON"
)
python=$(find_python "$1")

# Without a lock file, the environment sees what the image has, even if that is in another.
if [ "$2" = locked ]; then
	"$python" -m venv --without-pip "$VIRTUAL_ENV"
	pip="$python -m pip --python $VIRTUAL_ENV/bin/python"
else
	"$python" -m venv --without-pip --system-site-packages "$VIRTUAL_ENV"
	pip="python -m pip"
fi

# Without these, the image's own would run, outside the environment.
printf '#!/bin/sh\nexec %s "$@"\n' "$pip" | tee "$VIRTUAL_ENV/bin/pip" >"$VIRTUAL_ENV/bin/pip3"
printf '#!/bin/sh\nexec python -m pytest "$@"\n' >"$VIRTUAL_ENV/bin/pytest"
chmod +x "$VIRTUAL_ENV/bin/pip" "$VIRTUAL_ENV/bin/pip3" "$VIRTUAL_ENV/bin/pytest"

# This makes a project importable that is not installed, or whose tests are in a folder.
python - "$2" <<'END' || python -m ensurepip >/dev/null 2>&1 || true
import glob, importlib.util, os, sys, sysconfig

outer = os.path.dirname(os.path.dirname(os.environ["TIFFIN_OUTER_PYTHON"]))
locked = sys.argv[1] == "locked"
inherits = not locked and os.path.exists(outer + "/pyvenv.cfg")
packages = glob.glob(outer + "/lib/python*/site-packages") if inherits else []
with open(os.path.join(sysconfig.get_path("purelib"), "project.pth"), "w") as paths:
    print(os.path.abspath("src"), os.getcwd(), *packages, sep="\n", file=paths)
sys.exit(not locked and importlib.util.find_spec("pip") is None)
END
