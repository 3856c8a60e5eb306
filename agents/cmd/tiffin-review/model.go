package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/tmc/langchaingo/llms"
	"github.com/tmc/langchaingo/llms/anthropic"
	"github.com/tmc/langchaingo/llms/googleai"
	"github.com/tmc/langchaingo/llms/openai"
)

type modelFlags struct{ name, provider, url string }

// minKey is the length of the shortest real key. One of a few letters is a stand-in
// for a server that takes none.
const minKey = 8

// keyVariables hold each provider's key.
var keyVariables = map[string]string{"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY", "google": "GOOGLE_API_KEY"}

// open returns the model, or nil if none is named. env is what the sandboxes get.
func (m modelFlags) open(ctx context.Context, env map[string]string) (llms.Model, error) {
	variable := keyVariables[m.provider]
	key := strings.TrimSpace(os.Getenv(variable))
	switch address, err := url.Parse(m.url); {
	case variable == "":
		return nil, fmt.Errorf("there is no provider %q: use openai, anthropic or google, and for any other its OpenAI-compatible --model-url", m.provider)
	case m.name == "" && (m.url != "" || m.provider != "openai"):
		return nil, errors.New("--provider and --model-url need --model")
	case m.name == "":
		return nil, nil
	case m.url != "" && (err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https"):
		return nil, errors.New("--model-url is no URL such as http://localhost:8080/v1")
	case m.url != "" && m.provider == "google":
		return nil, errors.New("the provider google takes no --model-url")
	case key == "" && m.url == "":
		return nil, fmt.Errorf("--model needs a key in $%s, or the --model-url of a server that takes none", variable)
	}
	for name, value := range env {
		if name == variable && value == key && key != "" || len(key) >= minKey && strings.Contains(value, key) {
			return nil, fmt.Errorf("--env %s would show the model's key to the code under review", name)
		}
	}

	model, err := m.connect(ctx, cmp.Or(key, "none")) // the clients insist on one
	if err != nil || len(key) < minKey {
		return model, err
	}
	return discreet{model, key}, nil
}

func (m modelFlags) connect(ctx context.Context, key string) (llms.Model, error) {
	base := strings.TrimSuffix(m.url, "/")
	switch m.provider {
	case "anthropic":
		return anthropic.New(anthropic.WithToken(key), anthropic.WithModel(m.name), anthropic.WithBaseURL(cmp.Or(base, "https://api.anthropic.com/v1")))
	case "google":
		return googleai.New(ctx, googleai.WithAPIKey(key), googleai.WithDefaultModel(m.name))
	}
	return openai.New(openai.WithToken(key), openai.WithModel(m.name), openai.WithBaseURL(cmp.Or(base, os.Getenv("OPENAI_BASE_URL"))))
}

// discreet is a model whose errors, which go in the report, never hold its key. Some
// gateways quote a key that they refuse.
type discreet struct {
	llms.Model
	key string
}

func (d discreet) GenerateContent(ctx context.Context, messages []llms.MessageContent, options ...llms.CallOption) (*llms.ContentResponse, error) {
	response, err := d.Model.GenerateContent(ctx, messages, options...)
	if err != nil && strings.Contains(err.Error(), d.key) {
		err = errors.New(strings.ReplaceAll(err.Error(), d.key, "(the key)"))
	}
	return response, err
}
