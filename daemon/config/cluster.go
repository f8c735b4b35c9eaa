package config

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

const selectorFix = `write it as for kubectl -l, such as "zone=a,!legacy"`

// selector gives every spelling of a selector the same requirements, in the same order.
func selector(s string) (labels.Selector, *mistake) {
	if len(s) > 1<<16 {
		return nil, bad("select by fewer labels", "is longer than 64 KiB")
	}
	parsed, err := labels.ParseToRequirements(s)
	if err != nil {
		return nil, bad(selectorFix, "%s is not a label selector", quote(s))
	}
	for i, r := range parsed {
		op, values := r.Operator(), sortedSet(r.ValuesUnsorted())
		switch {
		case op == selection.DoubleEquals, op == selection.In && len(values) == 1:
			op = selection.Equals
		case op == selection.NotIn && len(values) == 1:
			op = selection.NotEquals
		}
		plain, err := labels.NewRequirement(r.Key(), op, values)
		if err != nil {
			return nil, bad(selectorFix, "%s is not a label selector", quote(s))
		}
		parsed[i] = *plain
	}
	slices.SortFunc(parsed, func(a, b labels.Requirement) int { return strings.Compare(a.String(), b.String()) })
	parsed = slices.CompactFunc(parsed, labels.Requirement.Equal)
	return labels.NewSelector().Add(parsed...), nil
}

func nodeSelector(t *table) labels.Selector {
	if n := t.take("node_selector"); n != nil && n.kind == tableKind {
		t.fail("node_selector", selectorFix, "node_selector is a table")
	} else if s := optional(t, "node_selector", orEmpty(selector)); s != nil && *s != nil {
		return *s
	}
	return labels.Everything()
}

func labelKey(s string) (string, *mistake) {
	if len(content.IsLabelKey(s)) > 0 {
		return "", bad(`give a name such as "topology.kubernetes.io/zone"`, "%s is not a label's name", quote(s))
	}
	return s, nil
}

func labelValue(s string) (string, *mistake) {
	if len(content.IsLabelValue(s)) > 0 {
		return "", bad("use up to 63 letters and digits, with - _ . between them", "%s is not a label's value", quote(s))
	}
	return s, nil
}

func namespace(s string) (string, *mistake) {
	if len(content.IsDNS1123Label(s)) > 0 {
		return "", bad("use up to 63 small letters and digits, with - between them", "%s is not a namespace's name", quote(s))
	}
	return s, nil
}

// nodeName folds case, as kubelet does.
func nodeName(s string) (string, *mistake) {
	if s = strings.ToLower(s); len(content.IsDNS1123Subdomain(s)) > 0 {
		return "", bad("give the name that kubectl get nodes shows", "%s is not a Node's name", quote(s))
	}
	return s, nil
}

func poolName(s string) (string, *mistake) {
	if s == "" || len(content.IsLabelValue(s)) > 0 {
		return "", bad("use up to 63 letters and digits, with - _ . between them", "%s is not a pool's name", quote(s))
	}
	return s, nil
}

// resourceName holds kubelet's rules for an extended resource.
func resourceName(s string) (string, *mistake) {
	prefix, _, ok := strings.Cut(s, "/")
	switch {
	case !ok:
		return "", bad("write it as pods request it, such as "+quote("example.com/"+s), "%s has no prefix", quote(s))
	case strings.HasSuffix(prefix, "kubernetes.io") || strings.HasPrefix(prefix, "requests."):
		return "", bad("use a domain of your own", "%s has a prefix that Kubernetes keeps for itself", quote(s))
	case len(content.IsLabelKey(s)) > 0 || len(content.IsLabelKey("requests."+s)) > 0:
		return "", bad("write a domain in small letters, a slash, and up to 63 letters and digits with - _ . between them",
			"%s is not a valid resource name", quote(s))
	}
	return s, nil
}

func serviceName(s string) (string, *mistake) {
	name := strings.TrimSuffix(s, ".service")
	otherKind := slices.ContainsFunc(strings.Fields(".socket .target .timer .mount .path .slice .scope .device"),
		func(suffix string) bool { return strings.HasSuffix(name, suffix) })
	if otherKind || !madeOf(name, `:_.@-\`) || len(name) > 247 || strings.ContainsAny(name[:1], "-.@") || strings.ContainsAny(name[len(name)-1:], `@\`) {
		return "", bad(`give a name such as "kubelet.service"`, "%s is not a systemd service's name", quote(s))
	}
	return name + ".service", nil
}

func listenAddress(s string) (string, *mistake) {
	if isDigits(s) {
		return "", bad(`write "127.0.0.1:`+s+`" for this machine alone, or ":`+s+`" for every address`, "is only a port")
	}
	host, portText, err := net.SplitHostPort(strings.ToLower(s))
	port, portErr := strconv.ParseUint(portText, 10, 16)
	_, ipErr := netip.ParseAddr(host)
	isName := len(content.IsDNS1123Subdomain(host)) == 0 && !isDigits(strings.ReplaceAll(host, ".", ""))
	if err != nil || portErr != nil || (host != "" && ipErr != nil && !isName) {
		return "", bad(`write an address and a port, such as "127.0.0.1:9464" or "[::1]:9464"`, "is %s", quote(s))
	}
	return net.JoinHostPort(host, strconv.FormatUint(port, 10)), nil
}
