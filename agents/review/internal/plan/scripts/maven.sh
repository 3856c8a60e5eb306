# shellcheck shell=sh
# tiffin-mvn is Maven, or else the project's wrapper, with a repository that the tests' user can read.
cat >"$TIFFIN_SCRATCH/bin/tiffin-mvn" <<'END'
#!/bin/sh
set -- --batch-mode --no-transfer-progress -Dmaven.repo.local="$TIFFIN_SCRATCH/maven" "$@"
export MAVEN_USER_HOME="$TIFFIN_SCRATCH/maven-wrapper"
if ! command -v mvn >/dev/null && [ -f mvnw ]; then
	exec sh mvnw "$@"
fi
exec mvn "$@"
END
chmod +x "$TIFFIN_SCRATCH/bin/tiffin-mvn"
