// Package importer turns the SriovNetworkNodePolicy objects of sriov-network-operator into a config with the same effect.
package importer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sriovd/sriovd/daemon/config"
)

// MaxFileSize is the size of the largest file that Import takes. A cluster's list of policies carries much metadata.
const MaxFileSize = 8 << 20

var errNoPolicy = errors.New("no SriovNetworkNodePolicy asks for VFs; export them with kubectl get sriovnetworknodepolicies -A -o yaml")

// File is YAML or JSON as it was saved.
type File struct {
	Name string
	Data []byte
}

// Import returns the config, and a warning for each way in which its effect may differ from the policies'.
// The warnings are comments in the config too. Mistakes in the files come all at once, as a config.Errors.
func Import(files []File, resourcePrefix string) (toml []byte, warnings []string, err error) {
	prefix := strings.TrimSuffix(strings.TrimSpace(resourcePrefix), "/")
	if _, err := config.ResourceName(prefix + "/name"); err != nil {
		return nil, nil, fmt.Errorf(`resource prefix %q is not a domain that resources may have; give the one that pods request today, such as "openshift.io"`, resourcePrefix)
	}
	r := &reader{prefix: prefix, budget: maxFields, seen: map[string]*policy{}}
	for _, file := range files {
		r.file(file)
	}
	if len(r.errs) > 0 {
		return nil, nil, r.errs
	}
	if len(r.policies) == 0 {
		return nil, r.warnings, errNoPolicy
	}
	// The operator's order: a later policy overrides an earlier one.
	slices.SortFunc(r.policies, func(a, b *policy) int { return cmp.Or(b.priority-a.priority, strings.Compare(a.name, b.name)) })
	claims, err := claimsOf(r.policies)
	if err != nil {
		return nil, nil, err
	}
	blocks, overlaps := arrange(claims)
	warnings = unique(slices.Concat(r.warnings, overlaps, differences(r.policies, blocks)))
	toml = render(blocks, warnings)
	if len(toml) > config.MaxFileSize {
		return nil, nil, errors.New("the config would be larger than 1 MiB; import the policies of each group of nodes apart")
	}
	if _, err := config.Parse([]config.Source{{Name: "imported config", Text: string(toml)}}); err != nil {
		return nil, nil, fmt.Errorf("the policies give no valid config: %w", err)
	}
	return toml, warnings, nil
}

// unique drops repeats and keeps the order.
func unique(list []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(list, func(s string) bool {
		repeat := seen[s]
		seen[s] = true
		return repeat
	})
}
