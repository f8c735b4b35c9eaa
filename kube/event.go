package kube

import (
	"context"
	"fmt"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// EventType is how much an Event matters.
type EventType string

// The values of EventType.
const (
	EventNormal  EventType = "Normal"
	EventWarning EventType = "Warning"
)

// Event records an Event about the Node. Unlike the other calls, repeating it makes a second one.
func (c *Client) Event(ctx context.Context, kind EventType, reason, message string) error {
	if err := c.api.Do(ctx, c.eventRequest(kind, reason, message), nil); err != nil {
		return fmt.Errorf("cannot record the Event %s: %w", reason, c.explain(err))
	}
	return nil
}

func (c *Client) eventRequest(kind EventType, reason, message string) Request {
	s, now := c.Snapshot(), metav1.NewTime(c.api.clock.Now())
	about := Object{"apiVersion": "v1", "kind": "Node", "name": s.Name}
	if s.Node != nil {
		about["uid"] = s.Node.UID
	}
	return Request{Method: http.MethodPost, Path: "/api/v1/namespaces/default/events", Body: Object{
		"metadata":       Object{"generateName": manager + "-"},
		"involvedObject": about,
		"type":           kind, "reason": reason, "message": message,
		"source":             Object{"component": manager, "host": s.Name},
		"reportingComponent": manager, "reportingInstance": s.Name,
		"firstTimestamp": now, "lastTimestamp": now, "count": 1,
	}}
}
