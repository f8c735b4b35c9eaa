package importer

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sriovd/sriovd/daemon/config"
)

const (
	// maxFields bounds the work, which aliases could multiply without end.
	maxFields = 1 << 20
	maxDepth  = 8
	maxErrors = 100
)

// reader takes YAML values as they are spelled, so that the ID 1e10 is no number.
type reader struct {
	prefix   string
	budget   int
	fileName string
	object   string // as messages name it
	policies []*policy
	seen     map[string]*policy
	warnings []string
	errs     config.Errors
}

// fields is a YAML mapping. Keys are taken out as they are read.
type fields struct {
	path   string // such as "spec."
	node   *yaml.Node
	values map[string]*yaml.Node
	known  []string
}

func (r *reader) fail(line int, fix, format string, args ...any) {
	if len(r.errs) < maxErrors {
		r.errs = append(r.errs, config.Error{File: r.fileName, Line: line, Block: r.object, Cause: fmt.Sprintf(format, args...), Fix: fix})
	}
}

func (r *reader) warn(format string, args ...any) {
	r.warnings = append(r.warnings, r.object+": "+fmt.Sprintf(format, args...))
}

func (r *reader) spend(n *yaml.Node) bool {
	before := r.budget
	if r.budget -= 1 + len(n.Content) + len(n.Value)/16; before >= 0 && r.budget < 0 {
		r.fail(n.Line, "import fewer policies at a time", "the input holds more than %d values", maxFields)
	}
	return r.budget >= 0
}

func (r *reader) file(file File) {
	r.fileName, r.object = file.Name, ""
	if len(file.Data) > MaxFileSize {
		r.fail(0, "check that it is the right file", "the file is larger than 8 MiB")
		return
	}
	text, err := config.DecodeText(file.Data)
	if err != nil {
		r.fail(0, "save it as UTF-8", "%v", err)
		return
	}
	if text == "" {
		r.fail(0, "export the policies again", "the file is empty, as after an export that failed")
	}
	first := len(r.errs)
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var doc yaml.Node
		err := decoder.Decode(&doc)
		if errors.Is(err, io.EOF) {
			break
		}
		if r.object = ""; err != nil {
			r.syntax(err)
			break
		}
		r.document(doc.Content[0], "", 0)
	}
	slices.SortStableFunc(r.errs[first:], func(a, b config.Error) int { return a.Line - b.Line })
}

func (r *reader) syntax(err error) {
	message, line := strings.TrimPrefix(err.Error(), "yaml: "), 0
	if where, rest, ok := strings.Cut(message, ": "); ok && strings.HasPrefix(where, "line ") {
		line, _ = strconv.Atoi(strings.TrimPrefix(where, "line "))
		message = rest
	}
	r.fail(line, "check the quotes, indent with spaces, and remove any ``` line", "invalid YAML: %.200s", message)
}

// document reads an object or a list of them. The items of a typed list may leave out their kind.
func (r *reader) document(n *yaml.Node, impliedKind string, depth int) {
	r.object = ""
	if n = resolve(n); n == nil || !r.spend(n) {
		return
	}
	if depth > maxDepth {
		r.fail(n.Line, "give the policies in one list", "lists are nested more than %d deep", maxDepth)
		return
	}
	if n.Kind == yaml.SequenceNode {
		for _, item := range n.Content {
			r.document(item, impliedKind, depth+1)
		}
		return
	}
	if n.Kind != yaml.MappingNode {
		r.fail(n.Line, "export the policies with kubectl get -o yaml", "this is not a Kubernetes object")
		return
	}
	object := r.mapping(n, "")
	kind := r.text(object, "kind")
	if kind == "" {
		kind = impliedKind
	}
	if itemKind, isList := strings.CutSuffix(kind, "List"); isList {
		if items := object.take("items"); items != nil {
			r.document(items, itemKind, depth+1)
		}
		return
	}
	name := r.text(r.section(object, "metadata"), "name")
	switch {
	case kind == policyKind:
		r.policy(object, name)
	case kind == "":
		r.fail(n.Line, "add kind: "+policyKind, "the object has no kind")
	case strings.EqualFold(kind, policyKind) || (kind != "SriovNetworkNodeState" && r.section(object, "spec").values["nicSelector"] != nil):
		r.fail(n.Line, "write "+policyKind, "kind is %.80q", kind)
	default:
		r.object = fmt.Sprintf("%.80q of kind %.80q", name, kind)
		r.warn("left out, as only node policies are imported")
	}
}

// resolve follows an alias, and returns nil for null.
func resolve(n *yaml.Node) *yaml.Node {
	if n != nil && n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if n == nil || (n.Kind == yaml.ScalarNode && n.Tag == "!!null") {
		return nil
	}
	return n
}

func (r *reader) mapping(n *yaml.Node, path string) *fields {
	f := &fields{path: path, node: n, values: map[string]*yaml.Node{}}
	r.collect(f, n, 0)
	return f
}

// collect adds the keys that f lacks: the mapping's own, then those that it merges in with <<.
func (r *reader) collect(f *fields, n *yaml.Node, depth int) {
	if n = resolve(n); n == nil || !r.spend(n) {
		return
	}
	if n.Kind == yaml.SequenceNode && depth > 0 && depth <= maxDepth {
		for _, item := range n.Content {
			r.collect(f, item, depth+1)
		}
		return
	}
	if n.Kind != yaml.MappingNode || depth > maxDepth {
		r.fail(n.Line, "write key: value pairs", "%s is not a mapping", strings.TrimSuffix(f.path, "."))
		return
	}
	own := map[string]bool{}
	var merged []*yaml.Node
	for pair := range slices.Chunk(n.Content, 2) {
		key := pair[0].Value
		switch {
		case pair[0].Tag == "!!merge":
			merged = append(merged, pair[1])
		case own[key]:
			r.fail(pair[0].Line, "keep one, or put --- between two objects", "%.80q is given twice", f.path+key)
		case f.values[key] == nil:
			f.values[key] = pair[1]
		}
		own[key] = true
	}
	for _, other := range merged {
		r.collect(f, other, depth+1)
	}
}

func (f *fields) take(key string) *yaml.Node {
	f.known = append(f.known, key)
	return resolve(f.values[key])
}

func (f *fields) line(key string) int {
	if n := f.values[key]; n != nil {
		return n.Line
	}
	return f.node.Line
}

func (r *reader) section(f *fields, key string) *fields {
	if n := f.take(key); n != nil {
		return r.mapping(n, f.path+key+".")
	}
	return &fields{path: f.path + key + ".", node: f.node}
}

func (r *reader) rejectUnknown(f *fields) {
	for _, key := range slices.Sorted(maps.Keys(f.values)) {
		if slices.Contains(f.known, key) {
			continue
		}
		fix := "sriovd cannot tell what it does, so correct or remove it"
		if i := slices.IndexFunc(f.known, func(k string) bool { return strings.EqualFold(k, key) }); i >= 0 {
			fix = fmt.Sprintf("did you mean %q?", f.known[i])
		}
		r.fail(f.line(key), fix, "unknown field %.80q", f.path+key)
	}
}

func (r *reader) scalar(n *yaml.Node, name string) string {
	if n = resolve(n); n == nil || !r.spend(n) {
		return ""
	}
	if n.Kind != yaml.ScalarNode {
		r.fail(n.Line, "give a single value", "%.80s is a list or a mapping", name)
	}
	return strings.TrimSpace(n.Value)
}

func (r *reader) text(f *fields, key string) string { return r.scalar(f.take(key), f.path+key) }

// list takes one value for a list of one.
func (r *reader) list(f *fields, key string) []*yaml.Node {
	switch n := f.take(key); {
	case n == nil || !r.spend(n):
		return nil
	case n.Kind == yaml.SequenceNode:
		return n.Content
	default:
		return []*yaml.Node{n}
	}
}

func (r *reader) number(f *fields, key string, least, most, unset int) int {
	text := r.text(f, key)
	if text == "" {
		return unset
	}
	// To YAML, 010 is eight.
	n, err := strconv.Atoi(strings.TrimSuffix(text, ".0"))
	if err != nil || n < least || n > most || (text[0] == '0' && n > 7) {
		r.fail(f.line(key), fmt.Sprintf("give a whole number from %d to %d, with no leading zero", least, most), "%s%s is %.80q", f.path, key, text)
		return unset
	}
	return n
}

// choice returns one of the choices, or "" if the field is unset.
func (r *reader) choice(f *fields, key string, choices ...string) string {
	text := r.text(f, key)
	if word := strings.ToLower(text); word == "" || slices.Contains(choices, word) {
		return word
	}
	r.fail(f.line(key), "write "+choices[0]+" or "+choices[1], "%s%s is %.80q", f.path, key, text)
	return ""
}

// flag takes the words of YAML 1.1, as kubectl does.
func (r *reader) flag(f *fields, key string) bool {
	return slices.Contains([]string{"true", "yes", "y", "on"}, r.choice(f, key, "true", "false", "yes", "no", "y", "n", "on", "off"))
}
