package repl

import (
	"fmt"
	"strings"
)

// shellProgram readies a shell for cells. An interrupt has to abandon the cell and
// keep the shell. In sh a cell is a function, from which the trap returns. In bash
// a function would make `declare` local, so a cell is a loop of one round, and a
// DEBUG trap skips every command until the loop is left.
const shellProgram = `
__tiffin_interrupt='return 130'
if [ -n "${BASH_VERSION-}" ]; then
	__tiffin_unwind='if [[ $BASH_COMMAND = __tiffin_status=* ]]; then trap - DEBUG; shopt -u extdebug
		elif [[ ${FUNCNAME-} ]]; then return 130; else ! break 9999; fi 2>/dev/null'
	__tiffin_interrupt='shopt -s extdebug; trap "$__tiffin_unwind" DEBUG'
fi
`

// shellCell is what a shell reads for each cell, with the cell's code and its
// variables filled in. "command" keeps a syntax error from ending the shell, and
// the empty line after one lets bash's parser recover. `set -e` is undone so that
// a failure in a later cell does not end the shell either.
const shellCell = `{ __tiffin_cell=%s; } 2>/dev/null
if { [ -n "${BASH_VERSION-}" ]; } 2>/dev/null; then
	for __tiffin_once in 1; do
		{ trap "$__tiffin_interrupt" INT; command echo started >&4; } 2>/dev/null
		%[2]s command eval "$__tiffin_cell" </dev/null 3<&- 4>&-
	done
else
	__tiffin_run() {
		{ trap "$__tiffin_interrupt" INT; command echo started >&4; } 2>/dev/null
		%[2]s command eval "$__tiffin_cell" </dev/null 3<&- 4>&-
	}
	__tiffin_run
fi

{ __tiffin_status=$?; trap : INT; set +e; command echo done $__tiffin_status >&4; } 2>/dev/null
`

// shellRequest relies on the host to have checked the names of the variables.
func shellRequest(cell Cell) ([]byte, error) {
	var variables []string
	for _, entry := range cell.Env {
		name, value, _ := strings.Cut(entry, "=")
		variables = append(variables, name+"="+quote(value))
	}
	code := strings.ReplaceAll(cell.Code, "\r\n", "\n")
	return fmt.Appendf(nil, shellCell, quote(code), strings.Join(variables, " ")), nil
}

func quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
