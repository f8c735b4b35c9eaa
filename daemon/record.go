package daemon

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"path/filepath"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sriovd/sriovd/daemon/config"
	"github.com/sriovd/sriovd/daemon/internal/effect"
	"github.com/sriovd/sriovd/daemon/internal/fact"
	"github.com/sriovd/sriovd/daemon/internal/rollout"
	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/internal/budget"
	"github.com/sriovd/sriovd/internal/bundle"
	"github.com/sriovd/sriovd/internal/configmap"
	"github.com/sriovd/sriovd/internal/export"
)

const (
	// recordRetry is how long a node that may not publish waits before it asks again.
	recordRetry = 5 * time.Minute
	// recordRecheck is how often a node looks at the values that no turn reads, and whether its record is still there.
	recordRecheck = time.Hour
	// recordLooks bounds the looks for one record. If no two agree, the last is published.
	recordLooks = 4
)

// publisher keeps this node's record up to date, for `sriovd fleet plan`.
type publisher struct {
	// last is the export that is published. glimpse is a hash of what the turn saw then.
	last    *export.Export
	glimpse [sha256.Size]byte
	// Before quietUntil it makes no request, and before due none unless the glimpse differs.
	quietUntil, due time.Time
}

// publishRecord writes the record of a node that is not changing, if that would say something new.
func (t *turn) publishRecord(decision *rollout.Decision) error {
	p, view, now := &t.cluster.record, decision.View, t.facts.Now
	changing := decision.State.Stored.Operation.UnderWay() && decision.Report.Phase != status.Failed
	if !decision.Tidy || decision.Fault != nil || decision.Report.Passing || view == nil || view.Inventory.Settling || changing || now.Before(p.quietUntil) {
		return nil
	}
	glimpse := t.glimpse(view)
	if glimpse == p.glimpse && now.Before(p.due) {
		return nil
	}
	err := t.saveRecord()
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		p.quietUntil, err = now.Add(recordRetry), nil
	} else if err == nil {
		p.glimpse, p.due = t.glimpse(view), now.Add(recordRecheck)
	}
	return err
}

func (t *turn) glimpse(view *effect.View) [sha256.Size]byte {
	stored := t.store.State()
	seen := export.Export{Inventory: *view.Inventory, Owned: export.OwnedIn(stored)}.Steady(t.cluster.record.last)
	text, _ := json.Marshal(struct { // plain data: it cannot fail
		export.Export
		Node   types.UID
		Hashes [2]string
		Files  []config.Source
		Former int
	}{seen, t.node.UID, [2]string{t.config.Settings.Hash, stored.AppliedHash}, t.config.Local, len(stored.Former)})
	return sha256.Sum256(text)
}

func (t *turn) saveRecord() error {
	// It has a budget of its own, so that a slow look cannot cost the slot its renewal.
	request := func(do func(context.Context) error) error {
		t.System.Alive()
		ctx, done := context.WithTimeout(t.life, systemBudget)
		defer done()
		return do(ctx)
	}
	p, api, object := &t.cluster.record, t.cluster.client.Shared(), t.recordObject()
	if err := request(func(ctx context.Context) (err error) {
		object, err = configmap.Get(ctx, api, object.Metadata.Namespace, object.Metadata.Name)
		return err
	}); err != nil {
		return err
	}
	published := object.BinaryData[export.RecordKey]
	if p.last == nil {
		if earlier, err := export.Decode(published); err == nil {
			p.last = &earlier.Export
		}
	}
	// A VF that a pod takes or frees during a look shows as half in either place. So news must be seen twice in a row.
	var record export.Record
	packed := published
	for range recordLooks {
		t.System.Alive()
		e, _, err := t.export()
		if err != nil {
			return err
		}
		before := packed
		record = export.Record{Export: e.Steady(p.last), Node: t.recordNode()}
		if packed, err = record.Encode(); err != nil {
			t.Log.Warn("cannot publish this node's record, so `sriovd fleet plan` will name it as stale: " + err.Error())
			return nil
		}
		if bytes.Equal(packed, published) || bytes.Equal(packed, before) {
			break
		}
	}
	owners := []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: t.node.Name, UID: t.node.UID}}
	if !bytes.Equal(packed, published) || !slices.Equal(owners, object.Metadata.OwnerReferences) {
		object.Metadata.OwnerReferences, object.BinaryData = owners, map[string][]byte{export.RecordKey: packed}
		if err := request(func(ctx context.Context) error { return object.Save(ctx, api) }); err != nil {
			return err
		}
	}
	p.last = &record.Export
	return nil
}

func (t *turn) recordObject() *configmap.ConfigMap {
	return configmap.New(export.RecordsNamespace(t.config.Settings.Kubernetes.Namespace), t.facts.Cluster.NodeName)
}

func (t *turn) recordNode() export.Node {
	stored := t.store.State()
	node := export.Node{AppliedHash: stored.AppliedHash, Rules: t.rules().Claim(budget.Change{}, false, false).Rules}
	if t.config.Use == fact.Configured {
		node.ConfigHash, node.TablesHash = t.config.Settings.Hash, t.config.Settings.TablesHash()
	}
	for _, file := range t.config.Local {
		if file.Name == t.ConfigPath {
			file.Name = bundle.MainFile
		}
		node.Local = append(node.Local, config.Source{Name: filepath.Base(file.Name), Text: file.Text}.Public())
	}
	return node
}

// withdrawRecord is for a reset.
func (t *turn) withdrawRecord() error {
	if err := t.recordObject().Delete(t.requests(), t.cluster.client.Shared()); !apierrors.IsForbidden(err) {
		return err
	}
	return nil
}
