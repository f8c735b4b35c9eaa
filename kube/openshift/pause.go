package openshift

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sriovd/sriovd/kube"
)

const (
	apiVersion = "machineconfiguration.openshift.io/v1"
	poolsPath  = "/apis/" + apiVersion + "/machineconfigpools"
)

// Workers says, uncached, whether a node holds a slot, has not failed, and still exists. slot.Leases does.
type Workers interface {
	AtWork(ctx context.Context, node string) (bool, error)
}

// Pools pauses and resumes MachineConfigPools. Use it from one goroutine.
//
// Every write names the resourceVersion that it was decided on. After a Conflict, call again.
type Pools struct {
	api     kube.API
	workers Workers
	// token is new for each stretch of work, so that its first Pause always writes. That defeats
	// another node that has just judged our old entry to be dead.
	token string
	// unsure has, by pool, the resourceVersion named by a Pause that may still land.
	unsure map[string]string
}

// NewPools makes no request. A node passes its client's Shared API; with an admin's, only Sweep is of use.
func NewPools(api kube.API, workers Workers) *Pools {
	return &Pools{api: api, workers: workers, token: rand.Text(), unsure: map[string]string{}}
}

// Pause pauses the node's pool, or joins sriovd's pause of it, and returns its name. Someone else's pause is left as it is.
// The node's slot must already show it at work. The operator may have picked the node just before,
// so check Busy on a fresh Node afterwards.
func (p *Pools) Pause(ctx context.Context, node *kube.Node) (string, error) {
	pools, err := p.list(ctx)
	if apierrors.IsNotFound(err) {
		return "", NoPoolError{err}
	} else if err != nil {
		return "", err
	}
	target, err := poolOf(pools, node.Labels)
	if err != nil {
		return "", NoPoolError{err}
	}
	name, holders := target.Metadata.Name, target.holders()
	if target.Spec.Paused && (!target.pausedByUs() || holders[node.Name] == p.token) {
		return name, nil
	}
	holders[node.Name] = p.token
	if err := p.write(ctx, target, holders, true); err != nil {
		// A refused write cannot land, and settling it would be refused for good.
		if !apierrors.IsForbidden(err) && !apierrors.IsInvalid(err) && !apierrors.IsBadRequest(err) {
			p.unsure[name] = target.Metadata.ResourceVersion
		}
		return "", err
	}
	return name, nil
}

// Resume ends this node's need for a pause, in whichever pool, and then does as Sweep.
// Call it before giving back the slot, and on failing.
func (p *Pools) Resume(ctx context.Context) error {
	p.token = rand.Text()
	return p.sweep(ctx, p.api.NodeName())
}

// Sweep forgets the holders that have failed or are gone, and resumes each pool that sriovd paused and no holder needs.
// Call it at start, and after freeing another node's slot.
func (p *Pools) Sweep(ctx context.Context) error { return p.sweep(ctx, "") }

func (p *Pools) sweep(ctx context.Context, leaving string) error {
	pools, err := p.list(ctx)
	if err != nil {
		return err
	}
	for i := range pools {
		target := &pools[i]
		if leaving != "" {
			if err := p.settle(ctx, target, leaving); err != nil {
				return err
			}
		}
		if !target.marked() {
			continue
		}
		// Holders are judged after the pool was read, so one that joins meanwhile makes the write fail.
		holders := target.holders()
		before := len(holders)
		delete(holders, leaving)
		for node := range holders {
			if working, err := p.workers.AtWork(ctx, node); err != nil {
				return err
			} else if !working {
				delete(holders, node)
			}
		}
		if len(holders) == before && before > 0 {
			continue
		}
		if err := p.write(ctx, target, holders, target.Spec.Paused && (len(holders) > 0 || !target.pausedByUs())); err != nil {
			return err
		}
	}
	return nil
}

// settle makes a Pause of unknown outcome happen now, where it can be undone, so that it cannot happen later.
func (p *Pools) settle(ctx context.Context, target *pool, node string) error {
	if p.unsure[target.Metadata.Name] == target.Metadata.ResourceVersion {
		holders := target.holders()
		holders[node] = p.token
		if err := p.write(ctx, target, holders, true); err != nil {
			return err
		}
	}
	delete(p.unsure, target.Metadata.Name)
	return nil
}

func (p *Pools) list(ctx context.Context) ([]pool, error) {
	var list kube.List[pool]
	if err := p.api.Do(ctx, kube.Request{Path: poolsPath}, &list); err != nil {
		return nil, fmt.Errorf("cannot list MachineConfigPools: %w", explain(err))
	}
	return list.Items, nil
}

// write patches target, and updates it from the reply.
func (p *Pools) write(ctx context.Context, target *pool, holders map[string]string, paused bool) error {
	annotations := kube.Object{annotationHolders: nil}
	if len(holders) > 0 {
		text, err := json.Marshal(holders)
		if err != nil {
			return err
		}
		annotations[annotationHolders] = string(text)
	}
	meta := kube.Object{"resourceVersion": target.Metadata.ResourceVersion, "annotations": annotations}
	patch := kube.Object{"metadata": meta}
	if paused != target.Spec.Paused {
		patch["spec"] = kube.Object{"paused": paused}
		if len(target.Metadata.ManagedFields) == 0 {
			meta["managedFields"] = kube.StartTracking(apiVersion, "paused")
		}
	}
	var reply pool
	if err := p.api.Do(ctx, kube.Request{Method: http.MethodPatch, Path: poolsPath + "/" + target.Metadata.Name, Body: patch}, &reply); err != nil {
		return fmt.Errorf("cannot update MachineConfigPool %s: %w", target.Metadata.Name, explain(err))
	}
	*target = reply
	return nil
}

func explain(err error) error {
	switch {
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%w; apply packaging/rbac-openshift.yaml to the cluster, or turn kubernetes.pause_machine_config_pool off", err)
	case apierrors.IsNotFound(err):
		return fmt.Errorf("%w; unless this is OpenShift, turn kubernetes.pause_machine_config_pool off", err)
	}
	return err
}
