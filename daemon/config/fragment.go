package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

// maxValues bounds the keys and list entries of one file, and so the time that it takes to check.
const maxValues = 50_000

type kind int

const (
	textKind kind = iota
	bareKind      // a number, boolean, date or time
	listKind
	tableKind
)

// node is a TOML value that knows where it was written.
type node struct {
	file    string
	line    int
	kind    kind
	text    string // a string's content, or a bare value as it was spelled
	entries []*node
	keys    map[string]*node
}

// names returns a table's keys in the order of their lines.
func (n *node) names() []string {
	return slices.SortedFunc(maps.Keys(n.keys), func(a, b string) int {
		return cmp.Or(n.keys[a].line-n.keys[b].line, strings.Compare(a, b))
	})
}

func (n *node) where() string { return fmt.Sprintf("%s:%d", n.file, n.line) }

// fragment parses one file. It reads on past a value that only lacks its quotes,
// so it may return errors as well as a tree.
func fragment(src Source) (*node, Errors) {
	// Each repair parses the file again.
	maxRepairs := min(20, MaxFileSize/(len(src.Text)+1))
	var errs Errors
	fail := func(line int, m *mistake) {
		errs = append(errs, Error{File: src.Name, Line: line, Cause: m.cause, Fix: m.fix})
	}
	// UTF-8 can take more bytes than the file did.
	if len(src.Text) > 3*MaxFileSize {
		fail(0, tooLarge())
		return nil, errs
	}
	lines := strings.Split(plainText(src.Text), "\n")
	for {
		text := strings.Join(lines, "\n")
		l := locate(text)
		if l.tooDeep > 0 {
			fail(l.tooDeep, bad("check the brackets and dots", "values are nested more than %d deep", maxDepth))
			return nil, errs
		}
		if len(l.found) > maxValues {
			fail(l.found[maxValues].line, bad("check that it is the right file", "the file holds more than %d values", maxValues))
			return nil, errs
		}
		var doc map[string]any
		_, err := toml.Decode(text, &doc)
		if err == nil {
			return l.tree(src.Name, doc, 0, 1), errs
		}
		parseErr, ok := errors.AsType[toml.ParseError](err)
		if !ok {
			parseErr.Message = err.Error()
		}
		// The library counts a line too many when it trips over a line end.
		at := strings.Count(text[:max(0, min(parseErr.Position.Start, len(text)))], "\n")
		m, repaired := explainSyntax(lines[at], parseErr.Message)
		fail(at+1, m)
		if repaired == "" || len(errs) > maxRepairs {
			return nil, errs
		}
		lines[at] = repaired
	}
}

// tree joins what the library decoded with the spots. An id of -1 has no spot, and takes its parent's line.
func (l *locator) tree(file string, value any, id, line int) *node {
	n := &node{file: file, line: line}
	if id >= 0 {
		n.line, n.text = l.found[id].line, l.found[id].raw
	}
	child := func(p place, value any) *node {
		childID, ok := l.spots[p]
		if !ok {
			childID = -1
		}
		return l.tree(file, value, childID, n.line)
	}
	switch v := value.(type) {
	case string:
		n.text = v
	case map[string]any:
		n.kind, n.keys = tableKind, map[string]*node{}
		for key, item := range v {
			n.keys[key] = child(place{parent: id, key: key}, item)
		}
	case []map[string]any:
		n.kind = listKind
		for i, item := range v {
			n.entries = append(n.entries, child(place{parent: id, index: i + 1}, item))
		}
	case []any:
		n.kind = listKind
		for i, item := range v {
			n.entries = append(n.entries, child(place{parent: id, index: i + 1}, item))
		}
	default:
		if n.kind = bareKind; n.text == "" {
			n.text = fmt.Sprint(v)
		}
	}
	return n
}
