package core_test

import (
	"fmt"
	"log"
	"os"

	"github.com/tiffin-sandbox/tiffin/core"
)

func ExampleCode_Run() {
	if _, err := sb.Code.Run(ctx, core.Python("import pandas as pd; sales = pd.read_csv('sales.csv')")); err != nil {
		log.Fatal(err)
	}
	// The next cell sees the variables of the first.
	e, err := sb.Code.Run(ctx, core.Python("sales.plot(); len(sales)"))
	if err != nil {
		log.Fatal(err)
	}
	if e.Error != nil {
		log.Fatal(e.Error, "\n", e.Error.Traceback)
	}
	fmt.Println(e.Text(), "rows")
	for _, result := range e.Results {
		if result.PNG != nil {
			if err := os.WriteFile("sales.png", result.PNG, 0o644); err != nil {
				log.Fatal(err)
			}
		}
	}
}
