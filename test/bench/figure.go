package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"
)

func figure(name string, value float64) {
	fmt.Println(name, strconv.FormatFloat(math.Round(value*100)/100, 'f', -1, 64))
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func median(times []time.Duration) time.Duration { return quantile(times, 0.5) }

func quantile(times []time.Duration, q float64) time.Duration {
	return slices.Sorted(slices.Values(times))[int(q*float64(len(times)))]
}
