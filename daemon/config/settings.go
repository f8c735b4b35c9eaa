// Package config turns TOML files into validated settings, and watches them.
// Past this package, nothing is a string that still needs checking.
package config

import (
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/sriovd/sriovd/host/cmdline"
	"github.com/sriovd/sriovd/host/inventory"
)

// Never is the duration of a deadline that does not come.
const Never time.Duration = 1<<63 - 1

// Settings is a valid config, with defaults filled in.
type Settings struct {
	// Hash covers the parsed settings, so that it ignores spelling, comments and file names.
	Hash         string
	StaleAfter   time.Duration
	PFs          []PF
	Kernels      []Kernel
	Boot         Boot
	Kubernetes   Kubernetes
	Rollout      Rollout
	Drain        Drain
	Reboot       Reboot
	DevicePlugin DevicePlugin
	Metrics      Metrics
}

// PF is a [[pf]] block. Nil leaves a thing alone.
type PF struct {
	Name                string
	NodeSelector        labels.Selector // never nil
	Priority            int
	Match               Match
	NumVFs              *VFCount
	MTU                 *int
	Eswitch             *inventory.Eswitch
	AllowHostDisruption bool
	VFs                 []VFGroup // their ranges are apart
}

// VFCount is a number of VFs, or MaxVFs.
type VFCount int

// MaxVFs is as many as the card offers.
const MaxVFs VFCount = -1

// Match picks PFs. Every key that is set must match; a list matches if any entry does.
type Match struct {
	Names    []string // patterns that path.Match accepts
	PCI      []inventory.PFAddress
	MACs     []inventory.MAC
	Vendors  []string // four hex digits, in lower case
	Devices  []string
	Drivers  []string
	LinkType inventory.LinkType
	Count    *int
}

// VFGroup is a [[pf.vfs]] block.
type VFGroup struct {
	Range    []int  // ascending; nil: all
	Resource string // "prefix/name", or empty
	Driver   *inventory.Binding
	// Attrs has no MAC or GUID, which differ from VF to VF. Its MTU is the group's own, not the block's.
	Attrs           inventory.VFAttrs
	StableMAC       bool
	MACs            []inventory.MAC // one for each VF of the range
	StableGUID      bool
	GUIDs           []inventory.GUID
	RDMA            bool
	VhostNet        bool
	ExcludeTopology bool
	ForHost         bool
}

// Kernel is a [[kernel]] block.
type Kernel struct {
	Name          string
	NodeSelector  labels.Selector // never nil
	Cmdline       cmdline.Line
	CmdlineRemove cmdline.Line      // one without a value stands for any value
	Sysctls       map[string]string // by dotted name, with white space folded to single spaces
	Modules       []string          // with underscores
	ModuleOptions map[string]string // "a=1 b=2" by module
}

// Boot is the [boot] table.
type Boot struct {
	ApplyLatest   bool
	Timeout       time.Duration
	HoldOnFailure bool
}

// Kubernetes is the [kubernetes] table.
type Kubernetes struct {
	Kubeconfig             string
	LeaseUser              string
	NodeName               string
	InitialLabels          map[string]string
	Namespace              string
	KubeletUnits           []string // with their ".service"
	KubeletRoot            string
	PauseMachineConfigPool bool
}

// Rollout is the [rollout] table.
type Rollout struct {
	Pool                string
	PoolLabel           string
	MaxUnavailable      int
	OrphanAfter         time.Duration
	RequireApproval     Approval
	ProceedWhenCordoned bool
	BlockingPods        labels.Selector // nil: none
	HealthCheck         []string
	VerifyTimeout       time.Duration
	WaitOnVerifyTimeout bool
	Windows             Windows
}

// Approval is the lowest impact that needs an admin's approval.
type Approval string

// The values of require_approval.
const (
	ApproveNone   Approval = "none"
	ApproveReboot Approval = "reboot"
	ApproveDrain  Approval = "drain"
	ApproveLive   Approval = "live"
)

// Drain is the [drain] table.
type Drain struct {
	Delete    bool // rather than evict
	Timeout   time.Duration
	OnTimeout DrainTimeout
}

// DrainTimeout is what to do when a drain takes too long.
type DrainTimeout string

// The values of on_timeout.
const (
	Yield DrainTimeout = "yield"
	Wait  DrainTimeout = "wait"
	Force DrainTimeout = "force"
)

// Reboot is the [reboot] table.
type Reboot struct {
	Manual     bool
	Bootloader Bootloader
}

// Bootloader is "auto", "grub", "grubby", "rpm-ostree", "systemd-boot" or "none".
type Bootloader string

// DevicePlugin is the [device_plugin] table.
type DevicePlugin struct {
	Builtin     bool
	RestartPods labels.Selector // nil: none
}

// Metrics is the [metrics] table.
type Metrics struct {
	Listen string
}
