package config

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestWindows(t *testing.T) {
	const (
		weekend = `days = "sat", start = "22:00", end = "04:00", timezone = "Europe/Berlin"`
		early   = `start = "02:15", end = "02:45", timezone = "Europe/Berlin"`
	)
	for _, c := range []struct{ name, window, now, next string }{
		{"before", weekend, "2026-12-19T21:59:59+01:00", "2026-12-19T22:00:00+01:00"},
		{"past midnight", weekend, "2026-12-20T03:59:00+01:00", "2026-12-20T03:59:00+01:00"},
		{"at its end", weekend, "2026-12-20T04:00:00+01:00", "2026-12-26T22:00:00+01:00"},
		{"the morning of its day", weekend, "2026-12-19T01:00:00+01:00", "2026-12-19T22:00:00+01:00"},
		{"an exception cancels the night", weekend + ", except = 2026-12-26", "2026-12-27T01:00:00+01:00", "2027-01-02T22:00:00+01:00"},
		{"an exception ends it at midnight", weekend + ", except = 2026-12-27", "2026-12-27T00:00:00+01:00", "2027-01-02T22:00:00+01:00"},
		{"a short night", weekend, "2026-03-29T04:00:00+02:00", "2026-04-04T22:00:00+02:00"},
		{"a long night", weekend, "2026-10-25T03:30:00+01:00", "2026-10-25T03:30:00+01:00"},
		{"the clocks skip its start", `start = "02:30", end = "04:00", timezone = "Europe/Berlin"`, "2026-03-29T00:00:00+01:00", "2026-03-29T03:00:00+02:00"},
		{"the clocks skip all of it", early, "2026-03-29T00:00:00+01:00", "2026-03-30T02:15:00+02:00"},
		{"its hour comes twice", early, "2026-10-25T02:50:00+02:00", "2026-10-25T02:15:00+01:00"},
		{"whole days", `days = "sun"`, "2026-12-25T12:00:00Z", "2026-12-27T00:00:00Z"},
		{"the earlier of two", `days = "mon" }, { days = "sun"`, "2026-12-25T12:00:00Z", "2026-12-27T00:00:00Z"},
	} {
		ws := mustParse(t, "rollout.window = [{"+c.window+"}]").Rollout.Windows
		now, _ := time.Parse(time.RFC3339, c.now)
		next, ok := ws.Next(now)
		if !ok || next.Format(time.RFC3339) != c.next || ws.Open(now) != (c.now == c.next) {
			t.Errorf("%s: open %v, next %v; want %s", c.name, ws.Open(now), next, c.next)
		}
	}
	if !Windows(nil).Open(time.Now()) {
		t.Error("no window must mean any time")
	}
}

func TestNextIsTheFirstOpenMoment(t *testing.T) {
	const step = 30 * time.Minute
	random := rand.New(rand.NewPCG(1, 2))
	for zone, change := range map[string]string{"Europe/Berlin": "2026-10-25", "America/Santiago": "2026-09-06", "Australia/Lord_Howe": "2026-04-05", "Pacific/Apia": "2011-12-30"} {
		loc, _ := timezone(zone)
		at, _ := time.Parse(time.DateOnly, change)
		for range 200 {
			start := random.IntN(48)
			ws := Windows{{
				Days: []time.Weekday{time.Weekday(random.IntN(7))}, Location: loc, Except: []string{at.AddDate(0, 0, random.IntN(9)).Format(time.DateOnly)},
				Start: time.Duration(start) * step, End: time.Duration((start+random.IntN(47))%48+1) * step,
			}}
			now := at.Add(time.Duration(random.IntN(200)-150) * step)
			want := now
			for !ws.Open(want) {
				want = want.Add(step)
			}
			if got, ok := ws.Next(now); !ok || !got.Equal(want) {
				t.Fatalf("%+v from %v: got %v, want %v", ws, now, got, want)
			}
		}
	}
}
