# shellcheck shell=sh
# Maven downloads a part of its test runner only when it has a test class to run. No test of
# the project's may run while there is a network, so each module gets an empty one.
work=$(mktemp -d)
echo 'public class TiffinEmptyTest {}' >"$work/TiffinEmptyTest.java"
javac --release 8 -d "$work" "$work/TiffinEmptyTest.java" 2>/dev/null || javac -d "$work" "$work/TiffinEmptyTest.java"
find . -name pom.xml ! -path '*/src/*' ! -path '*/target/*' | while read -r pom; do
	mkdir -p "${pom%pom.xml}target/test-classes"
	cp "$work/TiffinEmptyTest.class" "${pom%pom.xml}target/test-classes"
done

status=0
tiffin-mvn --fail-at-end test -Dtest=TiffinEmptyTest -Dmaven.test.failure.ignore=true \
	-DfailIfNoTests=false -Dsurefire.failIfNoSpecifiedTests=false >"$work/log" 2>&1 || status=$?
find . -name '*TiffinEmptyTest*' -type f -exec rm {} +
cat "$work/log"

# Code that does not compile is for the build to report.
if [ $status = 127 ] || grep -qE '^\[(ERROR|FATAL)\].*(Could not transfer|could not be resolved)' "$work/log"; then
	exit $status
fi
