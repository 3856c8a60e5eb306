# shellcheck shell=sh
export GRADLE_USER_HOME="$TIFFIN_SCRATCH/gradle"

# The wrapper has the version that the project pins, and is used if that can be downloaded.
if [ -f gradlew ] && [ ! -e .gradle/tiffin-no-wrapper ] && command -v gradle >/dev/null && ! sh gradlew --version; then
	mkdir -p .gradle
	touch .gradle/tiffin-no-wrapper
fi
cat >"$TIFFIN_SCRATCH/bin/tiffin-gradle" <<'END'
#!/bin/sh
set -- --no-daemon --console=plain "$@"
if [ -f gradlew ] && [ ! -e .gradle/tiffin-no-wrapper ]; then
	exec sh gradlew "$@"
fi
exec gradle "$@"
END
chmod +x "$TIFFIN_SCRATCH/bin/tiffin-gradle"

cat >"$TIFFIN_SCRATCH/download.gradle" <<'END'
allprojects { project ->
    project.tasks.register('tiffinDownload') { task ->
        def wanted = project.configurations.matching {
            it.canBeResolved && it.name ==~ /(?i).*(classpath|annotationProcessor|jacoco).*/
        }
        def files = project.files(wanted.collect { configuration ->
            configuration.incoming.artifactView { view ->
                view.componentFilter { it instanceof org.gradle.api.artifacts.component.ModuleComponentIdentifier }
            }.files
        })
        task.doLast { files.files }
    }
}
END
