package kube

// Distribution says where one Kubernetes distribution keeps its kubelet.
type Distribution struct {
	Name        string
	Kubeconfig  string
	Units       []string // the units that run kubelet
	KubeletRoot string
}

// Distributions returns the known distributions, in the order in which their kubeconfigs are tried.
func Distributions() []Distribution {
	const root = "/var/lib/kubelet"
	return []Distribution{
		{"kubeadm", "/etc/kubernetes/kubelet.conf", []string{"kubelet.service"}, root},
		{"OpenShift", "/var/lib/kubelet/kubeconfig", []string{"kubelet.service"}, root},
		{"k3s", "/var/lib/rancher/k3s/agent/kubelet.kubeconfig", []string{"k3s.service", "k3s-agent.service"}, root},
		{"RKE2", "/var/lib/rancher/rke2/agent/kubelet.kubeconfig", []string{"rke2-server.service", "rke2-agent.service"}, root},
		{"k0s", "/var/lib/k0s/kubelet.conf", []string{"k0sworker.service", "k0scontroller.service"}, "/var/lib/k0s/kubelet"},
		{"MicroShift", "/var/lib/microshift/resources/kubelet/kubeconfig", []string{"microshift.service"}, root},
	}
}
