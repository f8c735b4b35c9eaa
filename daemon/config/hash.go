package config

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/sriovd/sriovd/host/cmdline"
)

// hash covers what differs from the defaults, by field name. So a new field leaves old hashes, and the
// approvals given for them, as they are; renaming a field does not.
func hash(s *Settings) string {
	flat := *s
	flat.Hash = ""
	// The order of [[pf]] blocks means nothing. That of [[kernel]] blocks is the order of their arguments.
	flat.PFs = slices.SortedFunc(slices.Values(s.PFs), func(a, b PF) int { return strings.Compare(a.Name, b.Name) })
	sum := sha256.Sum256([]byte(canonical(reflect.ValueOf(flat), reflect.ValueOf(*defaults()))))
	return hex.EncodeToString(sum[:6])
}

// canonical spells out v, without the fields that are as in base.
func canonical(v, base reflect.Value) string {
	switch x := v.Interface().(type) {
	case cmdline.Line:
		return strconv.Quote(x.String())
	case *time.Location:
		return strconv.Quote(x.String())
	case labels.Selector:
		if x.Empty() {
			return "nil"
		}
		return strconv.Quote(x.String())
	case []int:
		return fmt.Sprint(x)
	}
	var parts []string
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		if v.IsNil() {
			return "nil"
		}
		return canonical(v.Elem(), reflect.Zero(v.Elem().Type()))
	case reflect.Struct:
		for i := range v.NumField() {
			if text := canonical(v.Field(i), base.Field(i)); text != canonical(base.Field(i), base.Field(i)) {
				parts = append(parts, v.Type().Field(i).Name+"="+text)
			}
		}
		slices.Sort(parts)
	case reflect.Slice:
		for i := range v.Len() {
			parts = append(parts, canonical(v.Index(i), reflect.Zero(v.Type().Elem())))
		}
	case reflect.Map:
		for key, value := range v.Seq2() {
			parts = append(parts, fmt.Sprintf("%q=%q", key, value))
		}
		slices.Sort(parts)
	case reflect.String:
		return strconv.Quote(v.String())
	case reflect.Bool:
		return strconv.FormatBool(v.Bool())
	default:
		return strconv.FormatInt(v.Int(), 10)
	}
	return "{" + strings.Join(parts, ",") + "}"
}
