package main

import (
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

func TestDemo(t *testing.T) {
	t.Setenv("TIFFIN_HOME", testrig.Client(t).Home())
	var out strings.Builder
	if err := demo(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"New failures\n- test_shop.py:8 ", "Confirmed findings\n- shop.py:2 ", "Already failing on the base\n- test_shop.py:11 ",
		"Advice\n- shop.py:5 ", "Changed lines that no test ran\n- shop.py:11", "Patch that passes", "BLOCK: 1 new failure and 1 confirmed finding.",
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the report lacks %q:\n%s", want, &out)
		}
	}
}
