// Package langchain lets a langchaingo agent work in a sandbox.
//
// [Tools] is for langchaingo's own agents, which give a tool one string:
//
//	agent := agents.NewOneShotAgent(llm, langchain.Tools(sb))
//
// [Agent] is a loop of this package's that uses the model's native tool calls,
// with real schemas. Prefer it wherever the model has them:
//
//	agent := langchain.Agent{Model: llm, Sandbox: sb}
//	res, err := agent.Run(ctx, "What is the 1000th prime?")
package langchain
