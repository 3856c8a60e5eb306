package jupyter

import (
	"encoding/json"
	"fmt"
	"strings"
)

// Jupyter's protocol cannot set a variable, so code in the kernel's own language does. Each
// of these takes the names and the values as lists of string literals.
var envScripts = map[string]struct{ start, set, restore string }{
	"python": {
		set: "_tiffin_env = {name: __import__('os').getenv(name) for name in [%[1]s]}\n" +
			"__import__('os').environ.update(zip([%[1]s], [%[2]s]))",
		restore: "for _tiffin_name, _tiffin_value in _tiffin_env.items():\n" +
			"    __import__('os').environ.pop(_tiffin_name, None)\n" +
			"    if _tiffin_value is not None: __import__('os').environ[_tiffin_name] = _tiffin_value",
	},
	"r": {
		set: ".tiffin_env <- Sys.getenv(c(%[1]s), unset = NA, names = TRUE)\n" +
			"do.call(Sys.setenv, as.list(stats::setNames(c(%[2]s), c(%[1]s))))",
		restore: "Sys.unsetenv(names(.tiffin_env))\n" +
			"if (!all(is.na(.tiffin_env))) do.call(Sys.setenv, as.list(.tiffin_env[!is.na(.tiffin_env)]))",
	},
	// Java cannot change its environment. As on E2B, it gets variables as system properties.
	"java": {
		start: "System.getenv().forEach(System.getProperties()::putIfAbsent);",
		set: "var _tiffinBefore = (java.util.Properties) System.getProperties().clone();\n" +
			"String[] _tiffinNames = {%[1]s}, _tiffinValues = {%[2]s};\n" +
			"for (int i = 0; i < _tiffinNames.length; i++) System.setProperty(_tiffinNames[i], _tiffinValues[i]);",
		restore: "for (String name : _tiffinNames)\n" +
			"  System.getProperties().compute(name, (k, v) -> _tiffinBefore.get(k));",
	},
}

// TakesEnv reports whether Run can set a cell's variables.
func (c *Conn) TakesEnv() bool {
	_, known := envScripts[strings.ToLower(c.spec.Language)]
	return known
}

// envCode returns the code that sets some variables, and the code that then undoes that.
func (c *Conn) envCode(env []string) (set, restore string) {
	var names, values []string
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		names, values = append(names, literal(name)), append(values, literal(value))
	}
	script := envScripts[strings.ToLower(c.spec.Language)]
	return fmt.Sprintf(script.set, strings.Join(names, ", "), strings.Join(values, ", ")), script.restore
}

// literal quotes text. Each of the languages reads JSON's escapes.
func literal(text string) string {
	quoted, _ := json.Marshal(text) // A string always has a JSON form.
	return string(quoted)
}

// prepareEnv runs the language's start code, if it has any, before the kernel's first cell.
func (c *Conn) prepareEnv() error {
	code := envScripts[strings.ToLower(c.spec.Language)].start
	if code == "" || c.isPrepared {
		return nil
	}
	c.isPrepared = true
	_, err := c.execute(code, true)
	return err
}
