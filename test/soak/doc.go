// Package soak holds the tests that run whole simulated nodes under faults: a sweep that
// stops the daemon at each of its side effects, and seeded random storms on ten nodes.
//
//	go test ./test/soak                                 a sample of the sweep, and two seeds
//	go test ./test/soak -run Sweep -args -full          the whole sweep
//	go test ./test/soak -run TestSoak -args -seeds 200  seeds 1 to 200
//	go test ./test/soak -run TestSoak -args -seed 17    one seed
//
// A seed fixes the faults and their order, but not how they interleave with the daemons,
// so a failure may need -count to show again. With -logs DIR, each failed run leaves its whole log there.
package soak
