# shellcheck shell=bash
# Harbor, Inspect and Pydantic AI, for the providers in bridges/python. Harbor needs a newer
# Python than the machine's, and Compose for the benchmark's baseline. It uses the uv of rig 61.

micromamba create --yes --quiet --prefix "$RIG_DIR/providers" --channel conda-forge python=3.12 docker-compose=5
export TIFFIN_TEST_PROVIDERS_PYTHON="$RIG_DIR/providers/bin/python"
export TIFFIN_TEST_COMPOSE="$RIG_DIR/providers/bin/docker-compose"
"$TIFFIN_TEST_PYTHON" -m uv pip install --quiet --python "$TIFFIN_TEST_PROVIDERS_PYTHON" \
	-r bridges/python/requirements-providers.txt -e 'bridges/python[harbor,inspect,pydantic-ai]'
