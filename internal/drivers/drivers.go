// Package drivers knows what the kernel's drivers refuse, ignore or need first. The planner and the host
// both go by its one table, and docs/cards.md is generated from it. A driver that no row names is simply tried.
package drivers

import (
	"slices"

	"github.com/sriovd/sriovd/host/inventory"
)

// Habit is what a row means for sriovd.
type Habit int

// The habits.
const (
	// Lacks has no call for its keys, so a VF keeps their defaults.
	Lacks Habit = iota
	// Refuses answers some values with an error.
	Refuses
	// Ignores takes some values, and does not keep or show them.
	Ignores
	NeedsCarrier
	NeedsGUID
	// NeedsMAC is about a VF with spoof check.
	NeedsMAC
	NeedsNoBridge
	ModeBeforeVFs
	ModeAfterVFs
	UpBeforeVFs
	UpAfterVFs
	PauseBeforeReset
	InvalidInReset
	BusyWithFlows
	LowersMTU
	HidesRDMA
)

// Key is a setting, by its name in the config.
type Key string

// The keys. Eswitch and PFMTU are a PF's, and the others a VF's.
const (
	Eswitch    Key = "eswitch"
	PFMTU      Key = "the PF's mtu"
	MTU        Key = "mtu"
	GUID       Key = "guid"
	VLAN       Key = "vlan"
	VLANQoS    Key = "vlan_qos"
	VLANProto  Key = "vlan_proto"
	Trust      Key = "trust"
	SpoofCheck Key = "spoof_check"
	LinkState  Key = "link_state"
	MinTxRate  Key = "min_tx_rate"
	MaxTxRate  Key = "max_tx_rate"
	RDMA       Key = "rdma"
)

// Row is one habit of some drivers.
type Row struct {
	// These four say where it holds. Empty is everywhere.
	Drivers []string
	Devices []string
	Link    inventory.LinkType
	Mode    inventory.Eswitch

	Habit Habit
	Keys  []Key
	// When, unless nil, narrows it to some values.
	When func(Request) bool
	// Fact is a clause that names the driver, and Remedy what a user can do about it.
	Fact, Remedy string
	// Source is a function of Linux 6.12, unless it names another version.
	Source string
}

// Request is what is asked of a PF and of one of its VFs.
type Request struct {
	PF     *inventory.PF
	MTU    int // of the PF; 0 if it is left alone
	NumVFs int
	// MinTxRates is the sum over all VFs.
	MinTxRates int
	VF         inventory.VFAttrs
}

// Rows are those that hold for one PF.
type Rows []*Row

// Of returns the rows for a PF in an eswitch mode. If that is nil, it returns those that hold in any mode.
func Of(pf *inventory.PF, mode *inventory.Eswitch) (rows Rows) {
	all := table()
	for i := range all {
		row := &all[i]
		if among(row.Drivers, pf.Driver) && among(row.Devices, pf.Device) &&
			(row.Link == "" || row.Link == pf.LinkType) && (row.Mode == "" || (mode != nil && row.Mode == *mode)) {
			rows = append(rows, row)
		}
	}
	return rows
}

func among(allowed []string, value string) bool {
	return len(allowed) == 0 || slices.Contains(allowed, value)
}

// With returns the row for a habit, or nil.
func (rows Rows) With(habit Habit) *Row {
	for _, row := range rows {
		if row.Habit == habit {
			return row
		}
	}
	return nil
}

// Against returns the row by which the requested value of a key cannot be set, or nil.
func (rows Rows) Against(key Key, request Request) *Row {
	for _, row := range rows {
		// A vendor's own build of a driver may do more, and so is tried.
		tried := request.PF.OutOfTree && len(row.Drivers) > 0 && row.Habit != Ignores
		if row.Habit <= Ignores && !tried && slices.Contains(row.Keys, key) && (row.When == nil || row.When(request)) {
			return row
		}
	}
	return nil
}

// String gives the cause and the remedy.
func (row *Row) String() string { return row.Fact + "; " + row.Remedy }
