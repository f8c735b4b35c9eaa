package config

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

func anyText(s string) (string, *mistake) { return s, nil }

func oneLine(s string) (string, *mistake) {
	if strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return "", bad("remove it", "%s holds a control character", quote(s))
	}
	return s, nil
}

// madeOf reports whether s is not empty and holds only ASCII letters, digits and extra.
func madeOf(s, extra string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool {
		return r > unicode.MaxASCII || (!unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(extra, r))
	})
}

func isDigits(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }

func isHex(s string) bool { return s != "" && strings.Trim(s, "0123456789abcdef") == "" }

// orEmpty lets "" through, as the way to take back an earlier file's value.
func orEmpty[T any](parse parser[T]) parser[T] {
	return func(s string) (v T, m *mistake) {
		if s == "" {
			return v, nil
		}
		return parse(s)
	}
}

func boolean(s string) (bool, *mistake) {
	switch strings.ToLower(s) {
	case "true", "on", "yes":
		return true, nil
	case "false", "off", "no":
		return false, nil
	}
	return false, bad("write true or false", "is %s", quote(s))
}

// wholeNumber reads TOML's integers. A leading zero does not mean octal, and 9.000 is not nine.
func wholeNumber(s string) (int64, bool) {
	s = strings.TrimSuffix(s, ".0")
	base := 0
	if isDigits(strings.TrimLeft(s, "+-")) {
		base = 10
	} else if digits := strings.TrimLeft(s, "+-"); strings.HasPrefix(digits, "0") && isDigits(strings.ReplaceAll(digits, "_", "")) {
		return 0, false
	}
	n, err := strconv.ParseInt(s, base, 64)
	return n, err == nil
}

func between(least, most int) parser[int] {
	return func(s string) (int, *mistake) {
		n, ok := wholeNumber(s)
		fix := "give a whole number from " + strconv.Itoa(least) + " to " + strconv.Itoa(most)
		switch {
		case !ok:
			return 0, bad(fix, "is %s", quote(s))
		case n < int64(least) || n > int64(most):
			return 0, bad(fix, "is %d", n)
		}
		return int(n), nil
	}
}

func choice[T ~string](choices ...T) parser[T] {
	return func(s string) (T, *mistake) {
		word := T(strings.ReplaceAll(strings.ToLower(s), "_", "-"))
		if slices.Contains(choices, word) {
			return word, nil
		}
		names := make([]string, len(choices))
		for i, c := range choices {
			names[i] = string(c)
		}
		return "", bad("write "+oneOf(names), "is %s", quote(s))
	}
}

// either reads a choice of two as a flag.
func either(no, yes string) parser[bool] {
	return func(s string) (bool, *mistake) {
		word, m := choice(no, yes)(s)
		return word == yes, m
	}
}

func duration(s string) (time.Duration, *mistake) {
	if n, ok := wholeNumber(s); ok && n > 0 {
		return 0, bad(`write "`+s+`s" for seconds or "`+s+`m" for minutes`, "is %s, with no unit", s)
	}
	// A capital M may be months, as it is to systemd.
	short := strings.NewReplacer(" ", "", "M", "?", "H", "h", "S", "s", "hours", "h", "hour", "h", "hrs", "h", "hr", "h",
		"minutes", "m", "minute", "m", "mins", "m", "min", "m", "seconds", "s", "second", "s", "secs", "s", "sec", "s",
		"days", "d", "day", "d").Replace(s)
	var days uint64
	if count, rest, ok := strings.Cut(short, "d"); ok {
		if n, err := strconv.ParseUint(count, 10, 15); err == nil {
			days, short = n, "0s"+rest
		}
	}
	d, err := time.ParseDuration(short)
	total := d + time.Duration(days)*24*time.Hour
	if err != nil || d < 0 || total < 0 || splitsNumber(s) {
		return 0, bad(`write a duration such as "90s", "30m" or "1h30m"`, "is %s", quote(s))
	}
	return total, nil
}

// splitsNumber reports whether a space stands between two digits, as in "1 30m".
func splitsNumber(s string) bool {
	fields := strings.Fields(s)
	for i := 1; i < len(fields); i++ {
		if before := fields[i-1]; isDigits(before[len(before)-1:]) && isDigits(fields[i][:1]) {
			return true
		}
	}
	return false
}

func timeout(s string) (time.Duration, *mistake) {
	d, m := duration(s)
	if m == nil && d == 0 {
		return 0, bad(`give it some time, such as "5m"`, "is zero")
	}
	return d, m
}

func durationOrNever(s string) (time.Duration, *mistake) {
	if strings.EqualFold(s, "never") {
		return Never, nil
	}
	d, m := duration(s)
	if m != nil && !isDigits(s) {
		m.fix += `, or "never"`
	}
	return d, m
}

func absolutePath(s string) (string, *mistake) {
	if !filepath.IsAbs(s) {
		return "", bad("start it with /", "%s is not an absolute path", quote(s))
	}
	return oneLine(filepath.Clean(s))
}

// sortedSet gives a list whose order means nothing one spelling.
func sortedSet[T ~string | ~int](list []T) []T {
	slices.Sort(list)
	return slices.Compact(list)
}
