package openshift

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sriovd/sriovd/kube"
)

// annotationHolders is on a pool that sriovd paused: a JSON object with a token for each node that needs the pause.
const annotationHolders = "sriovd.io/paused-for"

// NoPoolError says why a node has no one pool to pause. Unlike a failed request, it does not pass by itself.
type NoPoolError struct{ error }

// Unwrap returns the cause.
func (e NoPoolError) Unwrap() error { return e.error }

// pool is a MachineConfigPool.
type pool struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Paused       bool                  `json:"paused"`
		NodeSelector *metav1.LabelSelector `json:"nodeSelector"`
	} `json:"spec"`
}

func (p *pool) marked() bool {
	_, ok := p.Metadata.Annotations[annotationHolders]
	return ok
}

// pausedByUs goes by managedFields too, since the mark outlasts an admin's resuming and pausing again.
func (p *pool) pausedByUs() bool {
	return p.Spec.Paused && p.marked() && kube.SetBySriovd(&p.Metadata, "paused")
}

// holders reads a damaged annotation as none. A node that needs the pause adds itself again.
func (p *pool) holders() map[string]string {
	var holders map[string]string
	if json.Unmarshal([]byte(p.Metadata.Annotations[annotationHolders]), &holders) != nil || holders == nil {
		return map[string]string{}
	}
	return holders
}

// poolOf picks a node's pool as the operator does: master, else the one custom pool, else worker.
func poolOf(pools []pool, nodeLabels map[string]string) (*pool, error) {
	var worker, custom *pool
	var customs []string
	for i := range pools {
		p := &pools[i]
		selector, err := metav1.LabelSelectorAsSelector(p.Spec.NodeSelector)
		if err != nil || selector.Empty() || !selector.Matches(labels.Set(nodeLabels)) {
			continue
		}
		switch p.Metadata.Name {
		case "master":
			return p, nil
		case "worker":
			worker = p
		default:
			custom, customs = p, append(customs, p.Metadata.Name)
		}
	}
	switch {
	case len(customs) > 1:
		return nil, fmt.Errorf("this node is in the MachineConfigPools %s; change its labels so that it is in one", strings.Join(customs, " and "))
	case custom != nil:
		return custom, nil
	case worker != nil:
		return worker, nil
	}
	return nil, errors.New("no MachineConfigPool selects this node; label it, or turn kubernetes.pause_machine_config_pool off")
}
