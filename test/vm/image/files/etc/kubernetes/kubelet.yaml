apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
resolvConf: ""
makeIPTablesUtilChains: false
staticPodPath: /etc/kubernetes/manifests
nodeStatusUpdateFrequency: 2s
# The API server cannot reach the guest, so a server would only cost an RSA key.
enableServer: false
healthzPort: 0
authentication:
  webhook: { enabled: false }
authorization: { mode: AlwaysAllow }
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
evictionHard: { memory.available: 10Mi }
