package main

import (
	"context"
	_ "embed" // for the manifest
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

//go:embed workloads.yaml
var workloads []byte

// pods has the names of the running pods, by app.
type pods map[string][]string

func (s *site) deploy(ctx context.Context) error {
	if err := s.cluster.Apply(ctx, workloads); err != nil {
		return err
	}
	if _, err := s.awaitPods(ctx); err != nil {
		return err
	}
	s.out.print("\n  Each node now runs a pod \"radio\", which holds a VF, and a pod \"web\", which does not.\n" +
		"  A PodDisruptionBudget keeps two of the three radio pods running.\n")
	return nil
}

func (s *site) awaitPods(ctx context.Context) (running pods, err error) {
	err = s.await(ctx, "every pod runs", func() (bool, error) {
		list, err := s.admin.CoreV1().Pods(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{})
		if err != nil {
			return false, err
		}
		running = pods{}
		for _, pod := range list.Items {
			if app := pod.Labels["app"]; pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
				running[app] = append(running[app], pod.Name)
			}
		}
		return len(running["radio"]) == nodeCount && len(running["web"]) == nodeCount, nil
	})
	return running, err
}

// replaced counts an app's pods that were not there before.
func (p pods) replaced(app string, before pods) int {
	return len(slices.DeleteFunc(slices.Clone(p[app]), func(name string) bool { return slices.Contains(before[app], name) }))
}
