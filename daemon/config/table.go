package config

import (
	"slices"
	"strings"
	"unicode"
)

// table reads the keys of one TOML table. It notes which were asked for, so that the rest can be reported.
type table struct {
	*node
	errs   *Errors
	path   string // such as "pf.vfs"
	block  string // as messages name it
	prefix string // before its keys in messages, such as "match."
	known  []string
}

// parser checks one value. Its mistake reads on from the key's name.
type parser[T any] func(string) (T, *mistake)

func (t *table) report(at *node, m *mistake) {
	*t.errs = append(*t.errs, Error{File: at.file, Line: at.line, Block: t.block, Cause: m.cause, Fix: m.fix})
}

// reject reports a mistake that reads on from a key's name.
func (t *table) reject(key string, at *node, m *mistake) {
	t.report(at, bad(m.fix, "%s%s %s", t.prefix, key, m.cause))
}

// fail reports a mistake at a key's line, or at the table's if the key is not there.
func (t *table) fail(key, fix, format string, args ...any) {
	t.report(t.at(key), bad(fix, format, args...))
}

// hopeless is true for a file that is no config, and so not worth more time.
func (t *table) hopeless() bool { return len(*t.errs) > 10*maxErrors }

func (t *table) at(key string) *node {
	if n := t.keys[key]; n != nil {
		return n
	}
	return t.node
}

func (t *table) has(key string) bool { return t.keys[key] != nil }

func (t *table) take(key string) *node {
	if !slices.Contains(t.known, key) {
		t.known = append(t.known, key)
	}
	return t.keys[key]
}

func (t *table) child(key string, n *node) *table {
	return &table{node: n, errs: t.errs, path: strings.TrimPrefix(t.path+"."+key, "."), block: t.block}
}

// section reads the table under a key, or an empty one.
func (t *table) section(key string, read func(*table)) {
	n := t.take(key)
	if n != nil && n.kind != tableKind {
		t.reject(key, n, bad("write ["+t.child(key, n).path+"] with its keys below", "must be a table"))
		return
	}
	if n == nil {
		n = &node{file: t.file, line: t.line, kind: tableKind}
	}
	sub := t.child(key, n)
	sub.prefix = key + "."
	read(sub)
	sub.rejectUnknown()
}

// blocks reads each [[block]] under a key.
func (t *table) blocks(key string, read func(*table)) {
	for _, n := range asList(t.take(key)) {
		sub := t.child(key, n)
		if n.kind != tableKind {
			t.reject(key, n, bad("write [["+sub.path+"]] with its keys below", "must be a block"))
			continue
		}
		if t.hopeless() {
			return
		}
		read(sub)
		sub.rejectUnknown()
	}
}

func (t *table) rejectUnknown() {
	for _, key := range t.names() {
		if !slices.Contains(t.known, key) && !t.hopeless() {
			t.fail(key, t.hint(key), "unknown key %s", quote(t.prefix+key))
		}
	}
}

// value parses a single value. Quotes around a number, or none around an ID, make no difference.
func value[T any](t *table, key string, n *node, parse parser[T]) (v T, ok bool) {
	if n.kind == listKind && len(n.entries) == 1 {
		n = n.entries[0]
	}
	if n.kind == listKind || n.kind == tableKind {
		t.reject(key, n, bad("give a single value", "holds a list or table"))
		return v, false
	}
	text := strings.TrimSpace(n.text)
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) && r != '\t' && r != '\n' }) {
		t.reject(key, n, bad("remove it", "%s holds a control or invisible character", quote(text)))
		return v, false
	}
	v, m := parse(text)
	if m != nil {
		t.reject(key, n, m)
	}
	return v, m == nil
}

// optional returns nil for a key that is unset or wrong.
func optional[T any](t *table, key string, parse parser[T]) *T {
	if n := t.take(key); n != nil {
		if v, ok := value(t, key, n, parse); ok {
			return &v
		}
	}
	return nil
}

// set leaves the default in place for a key that is unset or wrong.
func set[T any](t *table, key string, into *T, parse parser[T]) {
	if v := optional(t, key, parse); v != nil {
		*into = *v
	}
}

// words reads a list whose entries hold no space or comma, so that one string may give several.
func words[T any](t *table, key string, parse parser[T]) (list []T) {
	for _, n := range asList(t.take(key)) {
		text, ok := value(t, key, n, anyText)
		if ok && !strings.ContainsFunc(text, func(r rune) bool { return !isSeparator(r) }) {
			t.reject(key, n, bad("remove it", "has an empty entry"))
		}
		for word := range strings.FieldsFuncSeq(text, isSeparator) {
			if v, m := parse(word); m == nil {
				list = append(list, v)
			} else if !t.hopeless() {
				t.reject(key, n, m)
			}
		}
	}
	return list
}

func isSeparator(r rune) bool { return r == ',' || unicode.IsSpace(r) }

// pairs reads a table whose keys are the user's. TOML splits an unquoted name at its dots, so the parts are joined again.
func (t *table) pairs(key string, read func(parts []string, n *node)) {
	n := t.take(key)
	if n == nil {
		return
	}
	if n.kind != tableKind {
		t.reject(key, n, bad("write "+key+` = { "name" = "value" }`, "must be a table"))
		return
	}
	var descend func(parts []string, n *node)
	descend = func(parts []string, n *node) {
		if n.kind != tableKind {
			read(parts, n)
		}
		for _, name := range n.names() {
			descend(append(slices.Clip(parts), name), n.keys[name])
		}
	}
	descend(nil, n)
}

// joined parses a list as the one value that its entries make with sep between them.
func joined[T any](t *table, key string, n *node, sep string, parse parser[T]) (v T, ok bool) {
	var texts []string
	for _, entry := range asList(n) {
		text, ok := value(t, key, entry, anyText)
		if !ok {
			return v, false
		}
		texts = append(texts, text)
	}
	return value(t, key, &node{file: n.file, line: n.line, text: strings.Join(texts, sep)}, parse)
}
