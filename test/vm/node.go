package vm

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/sriovd/sriovd/test/cluster"
)

var errNoCluster = errors.New("the VM has no cluster; set Options.Cluster")

// JoinCluster gives kubelet its credential, in /etc/kubernetes/kubelet.conf, and enables and starts it.
func (v *VM) JoinCluster(ctx context.Context) error {
	file, err := v.kubeconfig()
	if err != nil {
		return err
	}
	if err := v.Put(ctx, file.Path, file.Data, file.Mode); err != nil {
		return err
	}
	_, err = v.Run(ctx, "systemctl enable --now --no-reload --no-block kubelet; sync")
	return err
}

// WaitNodeReady waits until the Node is Ready and reports the latest boot's ID.
func (v *VM) WaitNodeReady(ctx context.Context) error {
	if v.opts.Cluster == nil {
		return errNoCluster
	}
	client, err := kubernetes.NewForConfig(v.opts.Cluster.Admin())
	if err != nil {
		return err
	}
	return v.await(ctx, func(ctx context.Context) error {
		node, err := client.CoreV1().Nodes().Get(ctx, NodeName, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if reported, latest := node.Status.NodeInfo.BootID, v.BootID(); reported != latest {
			return fmt.Errorf("the Node reports boot %s, not %s", reported, latest)
		}
		for _, condition := range node.Status.Conditions {
			if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue {
				return nil
			}
		}
		return fmt.Errorf("the Node is not Ready: %v", node.Status.Conditions)
	})
}

func (v *VM) kubeconfig() (File, error) {
	if v.opts.Cluster == nil {
		return File{}, errNoCluster
	}
	data, err := v.opts.Cluster.NodeKubeconfig(NodeName, cluster.KubeconfigOptions{Server: "https://" + guestAPI, TLSServerName: "127.0.0.1"})
	return File{"/etc/kubernetes/kubelet.conf", data, 0o600}, err
}
