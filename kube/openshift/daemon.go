// Package openshift keeps sriovd and OpenShift's machine-config operator out of each other's way.
package openshift

import "fmt"

// prefix starts the annotations through which the operator and its daemon talk about a Node.
const prefix = "machineconfiguration.openshift.io/"

// Busy reports, from a Node's annotations, whether the machine-config daemon has unfinished work there, and what.
// A Node that it does not manage is never busy.
func Busy(annotations map[string]string) (why string, busy bool) {
	get := func(name string) string { return annotations[prefix+name] }
	switch state := get("state"); {
	case state == "" && get("currentConfig") == "" && get("desiredConfig") == "":
		return "", false
	case state == "Degraded" || state == "Unreconcilable":
		return fmt.Sprintf("the machine-config daemon is %s on this node; see the Node's annotation %sreason", state, prefix), true
	case get("currentConfig") != get("desiredConfig"):
		return fmt.Sprintf("the machine-config daemon is updating this node to %q", get("desiredConfig")), true
	case get("currentImage") != get("desiredImage"):
		return "the machine-config daemon is changing this node's OS image", true
	case state != "Done":
		return fmt.Sprintf("the machine-config daemon is not done with this node (its state is %q)", state), true
	case get("desiredDrain") != get("lastAppliedDrain"):
		// The uncordon that ends an update would lift our cordon too.
		return "the machine-config controller has yet to drain or uncordon this node", true
	}
	return "", false
}
