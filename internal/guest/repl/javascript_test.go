//go:build linux

package repl_test

import (
	"testing"

	"github.com/tiffin-sandbox/tiffin/core"
)

func TestJavaScript(t *testing.T) {
	n := newNotebook(t, "javascript", core.Spec{})
	n.check(
		step{"function f() { null.x }\nf()", "TypeError: Cannot read properties of null (reading 'x')\n    at f (cell-1:1:21)\n    at cell-1:2:1…"},
		step{"1\nlet x = ;", "SyntaxError: Unexpected token ';'\n    at cell-2:2…"},
		step{"const n = 4; const fs = require('fs'); n", "=4;"},
		step{"const n = await Promise.resolve(5); n", "=5;"},
		step{"(async () => 6n)()", "=6n;"},
		step{"", ""},
		step{"null", "=null;"},
		step{"{a: [1]}", `={ a: [ 1 ] } json:{"a":[1]};`},
		step{"const loop = {}; loop.me = loop", "=<ref *1> { me: [Circular *1] };"},
		step{"console.log('é'); console.error('e'); process.stdout.write('41', 'hex'); undefined", "é\nAstderr:e\n"},
		step{"require('child_process').execSync('echo child', {stdio: 'inherit'}); undefined", "child\n"},
		step{"throw 'up'", "Uncaught: 'up'…"},
		step{"await Promise.reject(new RangeError('no'))", "RangeError: no…"},
		step{"import os, {EOL as end} from 'node:os'\nimport * as path from \"path\"; [os.EOL === end, path.sep]", `=[ true, '/' ] json:[true,"/"];`},
		step{"fs.writeFileSync('m.mjs', `import 'os'; export default import('os') && 7`); (await import('./m.mjs')).default", "=7;"},
		step{"display({[Symbol.for('Jupyter.display')]: () => ({'text/plain': 'H', 'text/html': '<b>'})})", "shown:H html:<b>;"},
		step{"({[Symbol.for('Jupyter.display')]() { throw 1 }})", "={…"},
		step{"setTimeout(() => { throw new Error('stray') }); await new Promise(r => setTimeout(r, 20))", "stderr:Error: stray…"},
	)
	n.seesVariable("process.env.V", "='a=b';", "")
	n.timesOut("while (true) {}", "await new Promise(() => {})", "while (true) console.log('x'.repeat(1000))", "while (true) display('x'.repeat(9000))")
	n.check(step{"require('v8').setFlagsFromString('--expose-gc'); require('vm').runInNewContext('gc')()", ""}) // of the abandoned cells
	n.check(step{"console.log(n)", "5\n"}, step{"process.exit(7)", "(exit code 7), and the context's state is lost…"}, step{"n", "ReferenceError…"})
}
