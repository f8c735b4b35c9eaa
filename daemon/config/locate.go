package config

import (
	"strconv"
	"strings"
)

// maxDepth is far beyond any config. The TOML library's time grows with the square of the depth.
const maxDepth = 32

// spot is where a key or list entry stands, and how a bare value was spelled: 0x8086 and 32902 are one integer, but not one vendor.
type spot struct {
	line int
	raw  string
}

// locator finds spots, which the TOML library keeps to itself. It judges no syntax, and gets through any text.
type locator struct {
	text    string
	pos     int
	line    int
	spots   map[place]int // index into found, which is also the parent in its children's places
	found   []spot
	blocks  map[int]int // how many [[blocks]] a key has so far
	tooDeep int         // the line, or 0
}

// place is a key of a table, or with an empty key and an index from 1, an entry of a list. The file itself is parent 0.
type place struct {
	parent int
	key    string
	index  int
}

func locate(text string) *locator {
	l := &locator{text: text, line: 1, spots: map[place]int{}, found: []spot{{line: 1}}, blocks: map[int]int{}}
	table := 0
	for l.skipBlank(); l.more(); l.skipBlank() {
		if l.eat("[") {
			table = l.header()
		} else {
			l.pair(table, 0)
		}
		l.until("\n")
	}
	return l
}

func (l *locator) more() bool { return l.pos < len(l.text) && l.tooDeep == 0 }

func (l *locator) eat(s string) bool {
	ok := strings.HasPrefix(l.text[l.pos:], s)
	if ok {
		l.pos += len(s)
	}
	return ok
}

func (l *locator) step() {
	if l.eat("\n") {
		l.line++
	} else if l.more() {
		l.pos++
	}
}

// until moves up to one of stops, which must include the line end.
func (l *locator) until(stops string) string {
	rest := l.text[l.pos:]
	if n := strings.IndexAny(rest, stops); n >= 0 {
		rest = rest[:n]
	}
	l.pos += len(rest)
	return rest
}

func (l *locator) skipSpace() {
	l.pos = len(l.text) - len(strings.TrimLeft(l.text[l.pos:], " \t"))
}

func (l *locator) skipBlank() {
	for l.skipSpace(); l.more(); l.skipSpace() {
		switch l.text[l.pos] {
		case '#':
			l.until("\n")
		case '\n':
			l.step()
		default:
			return
		}
	}
}

func (l *locator) note(p place) int {
	id, ok := l.spots[p]
	if !ok {
		id = len(l.found)
		l.spots[p] = id
		l.found = append(l.found, spot{line: l.line})
	}
	return id
}

func (l *locator) header() int {
	isBlock := l.eat("[")
	id, keys := 0, l.keys()
	for i, key := range keys {
		id = l.note(place{parent: id, key: key})
		if isBlock && i == len(keys)-1 {
			l.blocks[id]++
		}
		if n := l.blocks[id]; n > 0 {
			id = l.note(place{parent: id, index: n})
		}
	}
	return id
}

func (l *locator) keys() (keys []string) {
	for more := true; more; more = l.eat(".") {
		l.skipSpace()
		key, quoted := l.quoted()
		if !quoted {
			key = l.until(" \t\n.=[]{},#")
		} else if plain, err := strconv.Unquote(key); err == nil {
			key = plain
		} else {
			key = strings.Trim(key, `"'`)
		}
		if keys = append(keys, key); len(keys) > maxDepth {
			l.tooDeep = l.line
			break
		}
		l.skipSpace()
	}
	return keys
}

func (l *locator) pair(id, depth int) {
	for _, key := range l.keys() {
		id = l.note(place{parent: id, key: key})
	}
	if l.eat("=") {
		l.skipSpace()
		l.value(id, depth)
	}
}

func (l *locator) value(id, depth int) {
	switch {
	case depth > maxDepth:
		l.tooDeep = l.line
	case l.eat("["):
		l.entries("]", func(n int) { l.value(l.note(place{parent: id, index: n}), depth+1) })
	case l.eat("{"):
		l.entries("}", func(int) { l.pair(id, depth+1) })
	default:
		if _, quoted := l.quoted(); !quoted {
			l.found[id].raw = strings.TrimSpace(l.until(",]}#\n"))
		}
	}
}

func (l *locator) entries(end string, entry func(n int)) {
	for n := 1; ; n++ {
		if l.skipBlank(); !l.more() || l.eat(end) {
			return
		}
		entry(n)
		if l.skipBlank(); !l.eat(",") {
			l.eat(end)
			return
		}
	}
}

// quoted moves over a string, if one starts here, and returns it with its quotes.
func (l *locator) quoted() (string, bool) {
	start := l.pos
	for _, mark := range [...]string{`"""`, `'''`, `"`, `'`} {
		if !l.eat(mark) {
			continue
		}
		long := len(mark) > 1
		for l.more() && !l.eat(mark) && (long || l.text[l.pos] != '\n') {
			if mark[0] == '"' {
				l.eat(`\`)
			}
			l.step()
		}
		if long && l.eat(mark[:1]) { // up to two quotes more belong to the text
			l.eat(mark[:1])
		}
		return l.text[start:l.pos], true
	}
	return "", false
}
