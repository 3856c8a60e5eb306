package core

import (
	"context"
	"errors"
	"fmt"
)

// startEntrypoint starts Spec.Entrypoint in a new sandbox, or kills the sandbox.
func (s *Sandbox) startEntrypoint(ctx context.Context, args []string) error {
	if _, err := s.Commands.Start(ctx, Command{Args: args}); err != nil {
		return errors.Join(fmt.Errorf("Spec.Entrypoint: %w", err), s.Kill(ctx))
	}
	return nil
}

func checkEntrypoint(args []string) error {
	if len(args) > 0 && args[0] == "" {
		return errors.New("its program is empty")
	}
	for _, arg := range args {
		if err := checkText(arg); err != nil {
			return err
		}
	}
	return nil
}
