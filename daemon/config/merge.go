package config

import (
	"maps"
	"strings"
)

// merge lays a file over the earlier ones: key by key, and block by block.
func merge(into, file *node) {
	for key, value := range file.keys {
		earlier := into.keys[key]
		switch {
		case key == "pf" || key == "kernel":
			into.keys[key] = mergeBlocks(earlier, value)
		case earlier != nil && earlier.kind == tableKind && value.kind == tableKind:
			maps.Copy(earlier.keys, value.keys)
		default:
			into.keys[key] = value
		}
	}
}

// mergeBlocks puts a block in the place of an earlier file's block of its name. Two of one name in one file both stay, to be reported.
func mergeBlocks(earlier, later *node) *node {
	merged := &node{file: later.file, line: later.line, kind: listKind}
	places := map[string]int{}
	for i, block := range asList(earlier) {
		merged.entries = append(merged.entries, block)
		places[blockName(block)] = i
	}
	for _, block := range asList(later) {
		name := blockName(block)
		if i, ok := places[name]; ok && name != "" {
			merged.entries[i] = block
			delete(places, name)
		} else {
			merged.entries = append(merged.entries, block)
		}
	}
	return merged
}

// asList takes one value where a list is expected.
func asList(n *node) []*node {
	switch {
	case n == nil:
		return nil
	case n.kind == listKind:
		return n.entries
	}
	return []*node{n}
}

func blockName(block *node) string {
	if name := block.keys["name"]; name != nil {
		return strings.TrimSpace(name.text)
	}
	return ""
}

// setsKey reports whether there is more in a table than the headers of empty tables.
func setsKey(table *node) bool {
	for _, value := range table.keys {
		if value.kind != tableKind || len(value.keys) > 0 {
			return true
		}
	}
	return false
}
