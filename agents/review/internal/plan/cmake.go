package plan

import (
	"path"
	"regexp"
	"slices"
)

var (
	cmakeTests = regexp.MustCompile(`(?i)\b(add_test|enable_testing|\w+_discover_tests)\s*\(|include\s*\(\s*CTest`)
	// cmakeTestOption matches an option by which a project's tests are turned on.
	cmakeTestOption = regexp.MustCompile(
		`(?i)\boption\s*\(\s*(\w*(?:BUILD|ENABLE|WITH)_(?:UNIT_?)?TEST(?:S|ING)?|[a-z\d]+_TESTS?)\s`)
)

func cmakeRoots(files Files) []string { return outermost(holders(files, "CMakeLists.txt")) }

func cmakeSteps(p project) []Step {
	lists := p.own(func(name string) bool { return path.Base(name) == "CMakeLists.txt" })
	if !slices.ContainsFunc(lists, func(name string) bool { return cmakeTests.MatchString(p.read(name)) }) {
		return nil
	}
	options := []string{"-DBUILD_TESTING=ON"}
	for _, match := range cmakeTestOption.FindAllStringSubmatch(p.read("CMakeLists.txt"), -1) {
		options = append(options, "-D"+match[1]+"=ON")
	}
	build := Quote(path.Join(Scratch, "cmake", p.Dir))
	return []Step{
		// Configuring is set-up, since FetchContent downloads then.
		p.titled(Setup, "cmake", "cmake -S . -B "+build+" "+Quote(options...)),
		p.titled(Build, "cmake --build", "cmake --build "+build+` --parallel "$(nproc)"`),
		p.test(CTest, "ctest", appending("ctest --test-dir "+build+` --output-junit "$TIFFIN_REPORTS/ctest.xml"`)),
	}
}
