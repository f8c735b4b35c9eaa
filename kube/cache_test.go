package kube

import (
	"slices"
	"strconv"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestCacheNeverGoesBack(t *testing.T) {
	at := func(version int) *metav1.ObjectMeta {
		return &metav1.ObjectMeta{Name: "a", UID: "u", ResourceVersion: strconv.Itoa(version)}
	}
	c := &Cache[int]{same: func(a, b int) bool { return a == b }, entries: map[string]entry[int]{}}
	list := func(version int) {
		c.replace(map[string]entry[int]{"/a": newEntry(at(version), version)}, uint64(version))
	}
	for _, step := range []struct {
		name string
		do   func()
		want []int
	}{
		{"a list", func() { c.beginList(); list(10) }, []int{10}},
		{"an own write, then an older event", func() { c.Put(at(12), 12); c.observe(at(11), 11, false) }, []int{12}},
		{"an own write during a list", func() { c.beginList(); c.Put(at(14), 14); list(13) }, []int{14}},
		{"a list from a restored backup", func() { c.beginList(); list(5) }, []int{5}},
		{"an own delete, then an older event", func() { c.Forget("u"); c.observe(at(6), 6, false) }, nil},
		{"a slow reply after the deletion", func() { c.observe(at(8), 8, true); c.Put(at(7), 7) }, nil},
	} {
		step.do()
		if got, _ := c.Items(); !slices.Equal(got, step.want) {
			t.Fatalf("after %s: got %v, want %v", step.name, got, step.want)
		}
	}
}
