package kube

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SetBySriovd reports whether managedFields names sriovd, and no one else, for a field of the object's spec.
func SetBySriovd(meta *metav1.ObjectMeta, specField string) bool {
	ours := false
	for _, entry := range meta.ManagedFields {
		var fields struct {
			Spec map[string]struct{} `json:"f:spec"`
		}
		if entry.FieldsV1 == nil {
			continue
		}
		if raw, err := entry.FieldsV1.MarshalJSON(); err != nil || json.Unmarshal(raw, &fields) != nil {
			return false
		}
		if _, named := fields.Spec["f:"+specField]; named {
			if entry.Manager != manager {
				return false
			}
			ours = true
		}
	}
	return ours
}

// StartTracking returns the managedFields to put in a patch that sets a field of the spec of an object that has none.
// The server records no owners on such an object, so SetBySriovd would disown our own change.
func StartTracking(apiVersion, specField string) []Object {
	return []Object{{
		"manager": manager, "operation": "Update", "apiVersion": apiVersion,
		"fieldsType": "FieldsV1", "fieldsV1": Object{"f:spec": Object{"f:" + specField: Object{}}},
	}}
}
