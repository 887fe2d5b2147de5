package main

import (
	"cmp"
	"slices"
)

// A shared machine's speed can change by half within seconds. So a ratio is taken from runs that follow
// each other, in rounds. The rounds go on until the ratios on one side of the limit lead by decidingLead.
const decidingLead, maxRounds = 3, 15

// medianRound repeats a round, which returns its figures and their ratio. It returns the round with the median ratio.
func medianRound[Figures pair | [2]pair](limit float64, round func() (Figures, float64)) (Figures, float64) {
	type result struct {
		figures Figures
		ratio   float64
	}
	var results []result
	for lead := 0; max(lead, -lead) < decidingLead && len(results) < maxRounds; {
		figures, ratio := round()
		results, lead = append(results, result{figures, ratio}), lead+cmp.Compare(ratio, limit)
	}
	slices.SortFunc(results, func(a, b result) int { return cmp.Compare(a.ratio, b.ratio) })
	middle := results[len(results)/2]
	return middle.figures, middle.ratio
}

// pair is a run, and the run next to it with which it is compared.
type pair struct{ measured, reference usage }

func (p pair) cpuRatio() float64 { return p.measured.cpu / p.reference.cpu }

func (p pair) rateRatio() float64 { return p.measured.rate / p.reference.rate }

// inTurn runs two cases alternately, and returns the pair with the median ratio.
func inTurn(ratio func(pair) float64, limit float64, measured, reference func() usage) pair {
	median, _ := medianRound(limit, func() (pair, float64) {
		p := pair{measured(), reference()}
		return p, ratio(p)
	})
	return median
}
