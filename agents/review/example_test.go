package review_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/tmc/langchaingo/llms/anthropic"

	_ "github.com/tiffin-sandbox/tiffin/adapters/local"
	"github.com/tiffin-sandbox/tiffin/agents/review"
	"github.com/tiffin-sandbox/tiffin/core"
)

func ExampleRun() {
	ctx := context.Background()
	client, err := core.Open(ctx, core.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	model, err := anthropic.New(anthropic.WithModel(os.Getenv("MODEL")))
	if err != nil {
		log.Print(err)
		return
	}

	report, err := review.Run(ctx, client, review.Options{Base: "main", Model: model, Fix: true})
	if err != nil {
		log.Print("the review was cut short: ", err)
	}
	fmt.Println(report.Verdict)
	if report.Fix != nil && report.Fix.Verified {
		fmt.Print(report.Fix.Patch)
	}
}

func ExampleReport_Write() {
	report := review.Report{Verdict: review.Block, Failures: []review.Failure{{
		Blame: review.BlameNew, Name: "TestShipping", Location: review.Location{File: "shop_test.go", Line: 12}, Output: "got 5, want 0",
	}}}
	if err := report.Write(os.Stdout, review.Text); err != nil {
		log.Fatal(err)
	}
	// Output:
	// New failures
	// - shop_test.go:12  TestShipping
	//   | got 5, want 0
	//
	// BLOCK: 1 new failure.
}
