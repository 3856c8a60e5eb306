package batch

import (
	"fmt"
	"strings"
)

// A Tally counts results.
type Tally map[Status]int

// Total returns the number of results.
func (t Tally) Total() (n int) {
	for _, count := range t {
		n += count
	}
	return n
}

// String lists the counts that are not zero, such as "7 passed, 1 timeout".
func (t Tally) String() string {
	var parts []string
	for _, status := range statuses {
		if t[status] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", t[status], status))
		}
	}
	return strings.Join(parts, ", ")
}

// A Summary adds up results. The zero value has none.
type Summary struct {
	Tally Tally
	// tasks has those with a scored trial, by id.
	tasks map[string]taskScore
}

// A taskScore adds up the scored trials of one task.
type taskScore struct {
	trials, passed int
	reward         float64
}

// Add counts a result.
func (s *Summary) Add(result *Result) {
	if s.Tally == nil {
		s.Tally, s.tasks = make(Tally), make(map[string]taskScore)
	}
	s.Tally[result.Status]++
	if result.Status == Unscored {
		return
	}
	score := s.tasks[result.ID]
	score.trials++
	if result.Status == Passed {
		score.passed++
	}
	if result.Reward != nil {
		score.reward += *result.Reward
	} else { // The first release wrote no reward.
		score.reward += rewardOf(result.Status)
	}
	s.tasks[result.ID] = score
}

// Scores returns the mean reward and pass@k of a batch of so many tasks, each with repeat
// trials. A figure is the mean over the tasks that have enough scored trials for it, and says
// so if those are not all. It returns "" if no trial was scored.
func (s *Summary) Scores(tasks, repeat int) string {
	var parts []string
	addMean := func(name string, minTrials int, value func(taskScore) float64) {
		sum, count := 0.0, 0
		for _, id := range sortedKeys(s.tasks) {
			if score := s.tasks[id]; score.trials >= minTrials {
				sum += value(score)
				count++
			}
		}
		switch count {
		case 0:
		case tasks:
			parts = append(parts, fmt.Sprintf("%s %.3f", name, sum/float64(count)))
		default:
			parts = append(parts, fmt.Sprintf("%s %.3f (%d of %d tasks)", name, sum/float64(count), count, tasks))
		}
	}
	addMean("mean reward", 1, func(score taskScore) float64 { return score.reward / float64(score.trials) })
	for _, k := range sampleSizes(repeat) {
		addMean(fmt.Sprint("pass@", k), k, func(score taskScore) float64 { return score.passAt(k) })
	}
	return strings.Join(parts, ", ")
}

// sampleSizes returns each k to report: the usual ones below repeat, and repeat itself.
func sampleSizes(repeat int) (sizes []int) {
	for _, k := range []int{1, 5, 10, 100, 1000} {
		if k < repeat {
			sizes = append(sizes, k)
		}
	}
	return append(sizes, repeat)
}

// passAt returns the chance that k of the trials, drawn at random, include one that passed.
// That is the unbiased estimate of Chen et al. (2021), "Evaluating Large Language Models
// Trained on Code".
func (s taskScore) passAt(k int) float64 {
	allFail := 1.0
	for drawn := range k {
		allFail *= float64(max(s.trials-s.passed-drawn, 0)) / float64(s.trials-drawn)
	}
	return 1 - allFail
}
