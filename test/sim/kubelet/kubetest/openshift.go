package kubetest

import "fmt"

// MachineConfigPoolCRD has just the fields of OpenShift's type that matter here.
const MachineConfigPoolCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: machineconfigpools.machineconfiguration.openshift.io}
spec:
  group: machineconfiguration.openshift.io
  scope: Cluster
  names: {kind: MachineConfigPool, plural: machineconfigpools}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                paused: {type: boolean}
                maxUnavailable: {x-kubernetes-int-or-string: true}
                nodeSelector: {type: object, x-kubernetes-preserve-unknown-fields: true}
`

// MachineConfigPoolsPath is where the API serves them.
const MachineConfigPoolsPath = "/apis/machineconfiguration.openshift.io/v1/machineconfigpools/"

// MachineConfigPool returns a pool of the Nodes that have the label NAME=yes.
func MachineConfigPool(name string) string {
	return fmt.Sprintf(`
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfigPool
metadata: {name: %[1]s, labels: {a: b}, annotations: {a: b}}
spec: {nodeSelector: {matchLabels: {%[1]s: "yes"}}}
`, name)
}
