package plan

import (
	"fmt"
	"slices"
)

// Scope is how much of a node's workload some steps displace.
type Scope int

// The scopes, narrowest first.
const (
	Nobody Scope = iota
	// Holders takes a cordon, and evicts the pods that hold the disturbed VFs.
	Holders
	// WholeNode takes a cordon, and evicts all pods.
	WholeNode
)

// Scope is that of the widest step.
func (s Steps) Scope() Scope {
	scope := Nobody
	for i := range s {
		switch step := &s[i]; {
		case step.WholeNode || step.Impact == Reboot:
			return WholeNode
		case step.Impact == Drain:
			scope = Holders
		}
	}
	return scope
}

func scopeNames() []string { return []string{"nobody", "holders", "node"} }

// MarshalText gives the scope's name.
func (s Scope) MarshalText() ([]byte, error) { return []byte(scopeNames()[s]), nil }

// UnmarshalText reads a scope's name.
func (s *Scope) UnmarshalText(text []byte) error {
	index := slices.Index(scopeNames(), string(text))
	if index < 0 {
		return fmt.Errorf("unknown scope %q", text)
	}
	*s = Scope(index)
	return nil
}
