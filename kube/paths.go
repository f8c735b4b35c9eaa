package kube

import (
	"net/url"

	"k8s.io/apimachinery/pkg/fields"
)

const nodesPath = "/api/v1/nodes"

// LeasesPath is the API path of a namespace's Leases.
func LeasesPath(namespace string) string {
	return "/apis/coordination.k8s.io/v1/namespaces/" + url.PathEscape(namespace) + "/leases"
}

// SelectName selects the one object of that name.
func SelectName(name string) url.Values {
	return url.Values{"fieldSelector": {fields.OneTermEqualSelector("metadata.name", name).String()}}
}

// SelectNode selects the pods of a node.
func SelectNode(node string) url.Values {
	return url.Values{"fieldSelector": {fields.OneTermEqualSelector("spec.nodeName", node).String()}}
}
