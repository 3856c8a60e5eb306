package batch

import "testing"

func TestScores(t *testing.T) {
	var s Summary
	add := func(id string, status Status, count int) {
		for range count {
			s.Add(&Result{ID: id, Status: status})
		}
	}
	add("none", Unscored, 10)
	if got := s.Scores(1, 10); got != "" {
		t.Errorf("with no score: %q", got)
	}
	// Of the 252 ways to draw 5 of these 10, 56 miss both passes.
	add("some", Passed, 2)
	add("some", TimedOut, 8)
	if got, want := s.Scores(1, 10), "mean reward 0.200, pass@1 0.200, pass@5 0.778, pass@10 1.000"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	add("few", Unscored, 9)
	s.Add(&Result{ID: "few", Status: Failed, Reward: new(0.5)})
	want := "mean reward 0.350, pass@1 0.100, pass@5 0.778 (1 of 2 tasks), pass@10 1.000 (1 of 2 tasks)"
	if got := s.Scores(2, 10); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
