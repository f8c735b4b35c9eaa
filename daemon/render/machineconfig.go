package render

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"sigs.k8s.io/yaml"

	"github.com/sriovd/sriovd/systemd"
)

// maxInline leaves room in etcd's 1.5 MiB, which the pool's rendered MachineConfig shares with all the others.
const maxInline = 256 << 10

// disruptionPolicy lets the operator only write the files: sriovd sees them change, and rolls the change out itself.
// It is the same for every config and role, so that applying one role's document takes nothing from another's.
const disruptionPolicy = `# Apply with:  oc apply --server-side --field-manager=sriovd -f FILE
# Without --server-side, this would replace the cluster's other node disruption policies for files.
apiVersion: operator.openshift.io/v1
kind: MachineConfiguration
metadata:
  name: cluster
spec:
  nodeDisruptionPolicy:
    files:
    - path: ` + configFile + `
      actions:
      - type: None
    - path: ` + dropInDir + `
      actions:
      - type: None
---
`

type machineConfig struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name   string            `json:"name"`
		Labels map[string]string `json:"labels"`
	} `json:"metadata"`
	Spec struct {
		Config *ignition `json:"config"`
	} `json:"spec"`
}

// MachineConfig returns two YAML documents: the node disruption policy, and the config and units for a role.
// The binary is the RPM's, from a layered image.
func MachineConfig(c Config, role string) ([]byte, error) {
	name := "99-" + role + "-sriovd"
	if role == "" || len(content.IsLabelValue(role))+len(content.IsDNS1123Subdomain(name)) > 0 {
		return nil, fmt.Errorf("%q cannot be a role; give one that a MachineConfigPool selects, such as worker: at most 63 lower-case letters, digits, dots and hyphens", role)
	}
	// The drop-in for kubernetes.kubelet_units is left to the daemon. The operator degrades a node on which a file of its own changes.
	doc, _, err := provision(c, systemd.DefaultBinary)
	if err != nil {
		return nil, err
	}
	size := 0
	for _, source := range c.Sources {
		size += len(source.Text)
	}
	if size > maxInline {
		return nil, fmt.Errorf("the config files hold %d bytes, and a MachineConfig has room for 256 KiB; shorten them, or split them by role", size)
	}
	m := machineConfig{APIVersion: "machineconfiguration.openshift.io/v1", Kind: "MachineConfig"}
	m.Metadata.Name, m.Metadata.Labels = name, map[string]string{"machineconfiguration.openshift.io/role": role}
	m.Spec.Config = doc
	text, err := yaml.Marshal(m)
	return slices.Concat([]byte(disruptionPolicy), text), err
}
