package bootloader

import (
	"slices"

	"github.com/sriovd/sriovd/host/cmdline"
)

// units are the pieces of a line that come and go whole: an argument, or a huge-page size with the count behind it.
type units []cmdline.Line

func unitsOf(line cmdline.Line) units {
	var all units
	for i := 0; i < len(line); i++ {
		start := i
		if line[i].IsHugePages() && !isCount(line[i]) && i+1 < len(line) && isCount(line[i+1]) {
			i++
		}
		all = append(all, line[start:i+1])
	}
	return all
}

func isCount(arg cmdline.Arg) bool { return arg.Name() == "hugepages" }

func same(a, b cmdline.Line) bool { return slices.EqualFunc(a, b, cmdline.Arg.Same) }

func (all units) line() cmdline.Line { return slices.Concat(all...) }

// find returns where a unit is, after skipping some copies, or -1.
func (all units) find(unit cmdline.Line, skip int) int {
	for i, other := range all {
		if same(unit, other) {
			if skip--; skip < 0 {
				return i
			}
		}
	}
	return -1
}

func (all units) count(unit cmdline.Line) (n int) {
	for _, other := range all {
		if same(unit, other) {
			n++
		}
	}
	return n
}

// minus takes out one copy for each in other.
func (all units) minus(other units) units {
	left := slices.Clone(all)
	for _, unit := range other {
		if at := left.find(unit, 0); at >= 0 {
			left = slices.Delete(left, at, at+1)
		}
	}
	return left
}

func (all units) distance(other units) int { return len(all.minus(other)) + len(other.minus(all)) }
