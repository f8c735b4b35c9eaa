apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: radio, namespace: default}
spec:
  replicas: 3
  selector: {matchLabels: {app: radio}}
  template:
    metadata: {labels: {app: radio}}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: radio}}}
      containers:
        - {name: radio, image: radio, resources: {limits: {example.com/fronthaul: 1}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: radio, namespace: default}
spec:
  minAvailable: 2
  selector: {matchLabels: {app: radio}}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: web, namespace: default}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}
      containers:
        - {name: web, image: web}
