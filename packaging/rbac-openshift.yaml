# Only for pause_machine_config_pool = true, and on top of rbac.yaml. Needs OpenShift 4.17 (Kubernetes 1.30) or later.
#
# Whoever can patch a MachineConfigPool can change what its nodes run, and every node can act as the user "sriovd".
# So the policy, which comes first, confines that user to spec.paused and one annotation. Never grant the role without it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: sriovd-only-pauses
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [machineconfiguration.openshift.io]
        apiVersions: ["*"]
        resources: [machineconfigpools]
        operations: [UPDATE]
  matchConditions:
    - name: by-sriovd
      expression: request.userInfo.username == 'sriovd'
  variables:
    - name: spec
      expression: dyn(object).?spec.orValue({})
    - name: oldSpec
      expression: dyn(oldObject).?spec.orValue({})
    - name: meta
      expression: dyn(object).metadata
    - name: oldMeta
      expression: dyn(oldObject).metadata
    - name: notes
      expression: variables.meta.?annotations.orValue({})
    - name: oldNotes
      expression: variables.oldMeta.?annotations.orValue({})
  validations:
    - message: of the spec, sriovd may change only paused
      expression: >-
        variables.spec.all(k, k == 'paused' || (k in variables.oldSpec && variables.spec[k] == variables.oldSpec[k])) &&
        variables.oldSpec.all(k, k == 'paused' || k in variables.spec)
    - message: of the annotations, sriovd may change only sriovd.io/paused-for
      expression: >-
        variables.notes.all(k, k == 'sriovd.io/paused-for' || (k in variables.oldNotes && variables.notes[k] == variables.oldNotes[k])) &&
        variables.oldNotes.all(k, k == 'sriovd.io/paused-for' || k in variables.notes)
    - message: sriovd may not change labels, finalizers or owners
      expression: >-
        ['labels', 'finalizers', 'ownerReferences'].all(k,
          k in variables.meta ? k in variables.oldMeta && variables.meta[k] == variables.oldMeta[k] : !(k in variables.oldMeta))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: sriovd-only-pauses
spec:
  policyName: sriovd-only-pauses
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sriovd-pause-pools
rules:
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [machineconfigpools]
    verbs: [list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sriovd-pause-pools
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: sriovd-pause-pools
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: User
    name: sriovd
