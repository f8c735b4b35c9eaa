package kube

import (
	"context"
	"time"
)

func QuickRotation(o Options) Options {
	o.rotationCheck = 20 * time.Millisecond
	return o
}

func ListNodesByTwos(ctx context.Context, admin API, selector string) ([]*Node, error) {
	return listNodes(ctx, admin, selector, 2)
}
