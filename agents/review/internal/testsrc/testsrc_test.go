package testsrc

import (
	"slices"
	"testing"
)

func TestParse(t *testing.T) {
	for name, c := range map[string]struct {
		text, rest string
		want       []Test
	}{
		"a_test.go": {
			text: "//go:build x\r\nimport (\r\n\t\"testing\"\r\n)\r\n// TestA is.\r\nfunc TestA(t *testing.T) {\r\n\ta()\r\n}\r\n\r\nfunc helper() {}\r\n",
			want: []Test{{"TestA", 6, "func TestA(t *testing.T) {\na()\n}"}}, rest: "//go:build x\nfunc helper() {}",
		},
		"tests/a.py": {
			text: "class T:\n    @skip\n    async def test_a(\n        self,\n    ):\n        a()\n    def helper(self): pass\n",
			want: []Test{{"test_a", 3, "@skip\nasync def test_a(\nself,\n):\na()"}}, rest: "class T:\n    def helper(self): pass",
		},
		"a.spec.ts": {
			text: "describe('d', () => {\n  it.skip('it\\'s', () => {\n    a();\n  });\n});",
			want: []Test{{"it's", 2, "it.skip('it\\'s', () => {\na();\n});"}}, rest: "describe('d', () => {\n});",
		},
		"src/lib.rs": {
			text: "#[inline]\nfn a() {}\n#[tokio::test]\nasync fn b() {}\n",
			want: []Test{{"b", 4, "#[tokio::test]\nasync fn b() {}"}}, rest: "#[inline]\nfn a() {}",
		},
		"a.py": {text: "def test_connection(): pass", rest: "def test_connection(): pass"},
	} {
		if got, rest := Parse(name, c.text); !slices.Equal(got, c.want) || rest != c.rest {
			t.Errorf("%s: got %#v and %q", name, got, rest)
		}
	}
}

func TestSplit(t *testing.T) {
	const code = "#[cfg(test)]\nuse std::fmt;\n\n#[inline]\npub fn a() {}\n\n"
	for _, tests := range []string{"", "#[cfg(test)]\r\nmod tests {\r\n    fn b() {}\r\n}", "#[cfg(test)]\nconst B: u8 = 1;\n#[test]\n#[ignore]\nfn c() {}\n"} {
		if gotCode, gotTests := Split("lib.rs", code+tests); gotCode != code || gotTests != tests {
			t.Errorf("got %q and %q", gotCode, gotTests)
		}
	}
}
