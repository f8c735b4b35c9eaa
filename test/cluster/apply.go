package cluster

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
)

// kindTimeout is how long a kind may take to be served after its CRD was applied.
const kindTimeout = 30 * time.Second

// Apply applies every document of a manifest in order, server-side, as admin.
// An object may follow its own CRD.
func (c *Cluster) Apply(ctx context.Context, manifest []byte) error {
	decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(manifest), 4096)
	for n := 1; ; n++ {
		var object unstructured.Unstructured
		switch err := decoder.Decode(&object.Object); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("document %d: %w", n, err)
		case len(object.Object) == 0:
			continue
		case object.GetKind() == "" || object.GetAPIVersion() == "":
			return fmt.Errorf("document %d: apiVersion or kind is missing", n)
		}
		if err := c.applyObject(ctx, &object); err != nil {
			return fmt.Errorf("document %d (%s %s): %w", n, object.GetKind(), object.GetName(), err)
		}
	}
}

func (c *Cluster) applyObject(ctx context.Context, object *unstructured.Unstructured) error {
	served, err := c.resourceOf(ctx, object)
	if err != nil {
		return err
	}
	client, err := dynamic.NewForConfig(c.admin)
	if err != nil {
		return err
	}
	namespace := ""
	if served.Namespaced {
		namespace = cmp.Or(object.GetNamespace(), metav1.NamespaceDefault)
	}
	_, err = client.Resource(object.GroupVersionKind().GroupVersion().WithResource(served.Name)).Namespace(namespace).
		Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: "test-cluster", Force: true})
	return err
}

func (c *Cluster) resourceOf(ctx context.Context, object *unstructured.Unstructured) (found metav1.APIResource, err error) {
	client, err := discovery.NewDiscoveryClientForConfig(c.admin)
	if err != nil {
		return found, err
	}
	var last error
	err = wait.PollUntilContextTimeout(ctx, pollInterval, kindTimeout, true, func(context.Context) (bool, error) {
		var list *metav1.APIResourceList
		if list, last = client.ServerResourcesForGroupVersion(object.GetAPIVersion()); last == nil {
			for _, resource := range list.APIResources {
				if resource.Kind == object.GetKind() && !strings.Contains(resource.Name, "/") {
					found = resource
					return true, nil
				}
			}
		}
		return false, nil
	})
	if err != nil {
		return found, fmt.Errorf("%s does not serve this kind: %w", object.GetAPIVersion(), cmp.Or(last, err))
	}
	return found, nil
}
