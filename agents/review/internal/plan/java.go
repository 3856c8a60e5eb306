package plan

import (
	"regexp"
	"slices"
)

var (
	mavenManifest  = regexp.MustCompile(`(^|/)(pom\.xml|mvnw|\.mvn/.*)$`)
	gradleManifest = regexp.MustCompile(`(\.gradle(\.kts)?|(^|/)(gradle\.(properties|lockfile)|gradlew|gradle/.*))$`)
)

func mavenRoots(files Files) []string { return outermost(holders(files, "pom.xml")) }

func mavenSteps(p project) []Step {
	download := script("maven-download.sh")
	return []Step{
		p.prepare(),
		p.fetch(download, p.inputs(mavenManifest)),
		p.titled(Setup, "download Maven's dependencies", download),
		p.titled(Build, "mvn test-compile", "tiffin-mvn --offline --quiet test-compile"),
		p.test(Maven, "mvn test", func(args string) string {
			// Otherwise a module with a failure would keep those that need it from being tested.
			const command = "tiffin-mvn --offline --fail-at-end -Dmaven.test.failure.ignore=true test "
			return collecting("*/surefire-reports/TEST-*.xml", command+args)
		}),
	}
}

// gradleRoots leaves a project that has both builds to Maven.
func gradleRoots(files Files) []string {
	dirs := holders(files, "settings.gradle", "settings.gradle.kts", "build.gradle", "build.gradle.kts")
	maven := mavenRoots(files)
	return slices.DeleteFunc(outermost(dirs), func(dir string) bool { return slices.Contains(maven, dir) })
}

func gradleSteps(p project) []Step {
	const download = `tiffin-gradle --init-script "$TIFFIN_SCRATCH/download.gradle" tiffinDownload`
	return []Step{
		p.prepare(),
		p.fetch(download, p.inputs(gradleManifest)),
		p.titled(Setup, "download Gradle's dependencies", download),
		p.titled(Build, "gradle testClasses", "tiffin-gradle --offline testClasses"),
		p.test(Gradle, "gradle test", func(args string) string {
			return collecting("*/test-results/*/TEST-*.xml", "tiffin-gradle --offline --continue test "+args)
		}),
	}
}

// collecting returns a script that runs a command, and hands in the reports that match a pattern of find's.
func collecting(pattern, command string) string {
	find := "find . -type f -path " + Quote(pattern)
	return find + " -exec rm {} +\n" +
		"status=0\n" +
		command + " || status=$?\n" +
		find + ` -exec cp --parents {} "$TIFFIN_REPORTS" \;` + "\n" +
		"exit $status"
}
