package sim

import (
	"context"
	"errors"
	"regexp"
	"strings"
)

const rulesDir = "/run/udev/rules.d"

var ruleTerm = regexp.MustCompile(`([A-Z]+)(?:\{([^}]*)\})?(==|!=|=)"([^"]*)"`)

// udev sees new rules only when it is told to reload, which is the worst that the real one does.
type udev struct {
	rules   string
	reloads int
}

func (m *Machine) udevadm(_ context.Context, args ...string) ([]byte, error) {
	defer m.lock()()
	switch command := strings.Join(args, " "); {
	case strings.HasPrefix(command, "control --reload"):
		m.udev = udev{reloads: m.udev.reloads + 1}
		for _, name := range m.disk.list(rulesDir) {
			if strings.HasSuffix(name, ".rules") {
				m.udev.rules += string(m.disk.files[rulesDir+"/"+name].data)
			}
		}
	case !strings.HasPrefix(command, "settle"):
		return nil, errors.New("exit status 1: unknown command " + command)
	}
	return nil, nil
}

// runRules works out a link's properties afresh for one event.
func (m *Machine) runRules(l *link, action string) {
	l.properties = nil
	skipTo := ""
rules:
	for line := range strings.Lines(m.udev.rules) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		for _, term := range ruleTerm.FindAllStringSubmatch(line, -1) {
			key, argument, operator, value := term[1], term[2], term[3], term[4]
			switch {
			case key == "LABEL" && value == skipTo:
				skipTo = ""
			case skipTo != "":
			case operator != "=":
				if m.holds(l, action, key, argument, value) != (operator == "==") {
					continue rules
				}
			case key == "GOTO":
				skipTo = value
			case key == "ENV":
				l.properties = append(l.properties, argument+"="+value)
			}
		}
	}
}

func (m *Machine) holds(l *link, action, key, argument, value string) bool {
	find := func(name string) *node {
		if strings.HasPrefix(name, "/") {
			return m.find(name)
		}
		return m.linkNode(l).walk(name)
	}
	subject := map[string]string{"ACTION": action, "SUBSYSTEM": "net"}[key]
	switch key {
	case "TEST":
		return find(strings.ReplaceAll(value, "%k", l.Name)) != nil
	case "ATTR":
		n := find(argument)
		if n == nil || n.read == nil {
			return false
		}
		subject, _ = n.read(&m.seam)
	}
	for pattern := range strings.SplitSeq(value, "|") {
		inner, loose := strings.CutPrefix(pattern, "*")
		if strings.TrimSpace(subject) == pattern || (loose && strings.Contains(subject, strings.TrimSuffix(inner, "*"))) {
			return true
		}
	}
	return false
}
