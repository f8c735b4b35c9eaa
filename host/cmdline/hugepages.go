package cmdline

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
)

const (
	defaultSize = "default_hugepagesz"
	poolSize    = "hugepagesz"
	poolCount   = "hugepages"
	// usualSize is the default on amd64, and on arm64 with 4K pages.
	usualSize = "2M"
	// anyCount is the value of a pool that was given no count.
	anyCount = "any count"
)

// IsHugePages reports whether an argument's meaning depends on the huge-page arguments around it.
func (a Arg) IsHugePages() bool {
	_, given := a.Value()
	name := a.key()
	return given && (name == defaultSize || name == poolSize || name == poolCount)
}

// pageSize spells a size in bytes, reading it as the kernel's memparse() does.
func pageSize(text string) string {
	digits, shift := strings.TrimSuffix(strings.ToUpper(text), "B"), 0
	if n := len(digits); n > 0 {
		if shift = 10 * (1 + strings.IndexByte("KMGT", digits[n-1])); shift > 0 {
			digits = digits[:n-1]
		}
	}
	number, err := strconv.ParseUint(digits, 0, 64)
	if err != nil {
		return text
	}
	return strconv.FormatUint(number<<shift, 10)
}

func poolKey(size string) string { return poolSize + "=" + pageSize(size) }

// pageReader follows the kernel through a line's huge-page arguments (mm/hugetlb.c).
type pageReader struct {
	seen        bool   // any such argument so far
	defaultSize string // the first default_hugepagesz; later ones are ignored
	current     string // the size that the kernel gives the next count to
	// waiting is one more than the index of the size that the next count belongs to.
	waiting int
	// leading is one more than the index of a count that came before any size.
	leading int
}

func (r *pageReader) read(all settings, s setting) settings {
	value, _ := s.args[0].Value()
	first, waiting := !r.seen, r.waiting
	r.seen, r.waiting = true, len(all)+1
	switch s.args[0].key() {
	case defaultSize:
		s.facts, s.ignored = []fact{{defaultSize, pageSize(value)}}, r.defaultSize != "" || value == ""
		if !s.ignored {
			r.defaultSize = value
			// Naming a size that the kernel knows already does not select it again.
			if _, _, known := all.deciding(poolKey(value)); !known {
				r.current = value
			}
		}
		return append(all, s)
	case poolSize:
		s.facts = []fact{{poolKey(value), anyCount}}
		_, count, known := all.deciding(poolKey(value))
		s.ignored = known && (count != anyCount || pageSize(value) != pageSize(r.defaultSize))
		if !s.ignored {
			r.current = value
		}
		return append(all, s)
	}
	r.waiting = 0
	switch {
	case first:
		r.leading = len(all) + 1
		s.facts = []fact{{poolCount, value}}
	case waiting == 0:
		s.facts, s.ignored = []fact{{poolCount, value}}, true
	case all[waiting-1].args[0].key() == poolSize:
		pair := &all[waiting-1]
		pair.args, pair.at, pair.facts[0].value = append(pair.args, s.args...), append(pair.at, s.at...), value
		return all
	default:
		s.size, _ = all[waiting-1].args[0].Value()
		if !all[waiting-1].ignored {
			s.size = r.current
		}
		s.facts = []fact{{poolKey(s.size), value}}
		_, count, known := all.deciding(poolKey(s.size))
		s.ignored = all[waiting-1].ignored || (known && count != anyCount)
	}
	return append(all, s)
}

// finish gives a leading count to the default size, where it outranks any later count.
func (r *pageReader) finish(all settings) {
	if r.leading == 0 {
		return
	}
	lead := &all[r.leading-1]
	lead.size, lead.facts[0].key = r.defaultSize, poolKey(usualSize)
	if r.defaultSize != "" {
		lead.facts[0].key = poolKey(r.defaultSize)
	}
	for i := r.leading; i < len(all); i++ {
		all[i].ignored = all[i].ignored || all[i].facts[0].key == lead.facts[0].key
	}
}

// seenFrom reads a wanted count without any size as one of the default size in have.
func (all settings) seenFrom(have settings) settings {
	if _, size, found := have.deciding(defaultSize); found {
		for i, s := range all {
			if s.args[0].IsHugePages() && s.args[0].key() == poolCount && s.size == "" && !s.ignored {
				all[i].facts[0].key = poolKey(size)
			}
		}
	}
	return all
}

var (
	sizePattern  = regexp.MustCompile(`^(?i)(0x[0-9a-f]+|[0-9]+)([KMGT]B?)?$`)
	countPattern = regexp.MustCompile(`^([0-9]+|[0-9]+:[0-9]+(,[0-9]+:[0-9]+)*)$`)
)

func checkHugePages(a Arg) error {
	value, _ := a.Value()
	switch {
	case !a.IsHugePages():
	case a.key() == poolCount && !countPattern.MatchString(value):
		return errors.New("has no count; write it as 16, or as 0:8,1:8 for NUMA nodes")
	case a.key() != poolCount && !sizePattern.MatchString(value):
		return errors.New("has no size; write it as 2M or 1G")
	}
	return nil
}
