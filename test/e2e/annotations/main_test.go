//go:build e2e

// Package annotations tests what a namespace or a workload can ask for besides CAs: a TLS profile, and tolerations.
package annotations

import (
	"testing"

	"github.com/trustloom/trustloom/test/internal/node"
)

var cluster *node.Cluster

func TestMain(m *testing.M) { node.Main(m, &cluster, node.Options{}) }
