package plan

import (
	"fmt"
	"slices"
)

// Impact is what a step costs the node's workloads.
type Impact int

// The impacts, mildest first.
const (
	None Impact = iota
	Live
	Drain
	Reboot
)

func impactNames() []string { return []string{"none", "live", "drain", "reboot"} }

func (i Impact) String() string { return impactNames()[i] }

// MarshalText gives the impact's name.
func (i Impact) MarshalText() ([]byte, error) { return []byte(i.String()), nil }

// UnmarshalText reads an impact's name.
func (i *Impact) UnmarshalText(text []byte) error {
	index := slices.Index(impactNames(), string(text))
	if index < 0 {
		return fmt.Errorf("unknown impact %q", text)
	}
	*i = Impact(index)
	return nil
}
