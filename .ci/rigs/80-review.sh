# shellcheck shell=bash
# The toolchains of the repositories that the review agent's tests make, beside Go and Node.

python3 -c 'import pip, pytest' 2>/dev/null || apt_install python3-pip python3-pytest
cargo --version >/dev/null 2>&1 || apt_install cargo
cmake --version >/dev/null 2>&1 || apt_install cmake
mvn --version >/dev/null 2>&1 || apt_install maven default-jdk-headless

# Gradle, uv, Mocha, and a Maven repository that the tests serve on loopback.
export TIFFIN_TEST_REVIEW_TOOLS=$RIG_DIR/review
micromamba create --yes --quiet --prefix "$TIFFIN_TEST_REVIEW_TOOLS" --channel conda-forge --no-deps gradle=8 uv
npm install --silent --prefix "$TIFFIN_TEST_REVIEW_TOOLS" mocha@11
cp -r agents/review/testdata/maven "$RIG_DIR/review-maven"
mvn --batch-mode --quiet --file "$RIG_DIR/review-maven" -Dmaven.repo.local="$TIFFIN_TEST_REVIEW_TOOLS/maven" test
chmod -R a+rX "$TIFFIN_TEST_REVIEW_TOOLS"
