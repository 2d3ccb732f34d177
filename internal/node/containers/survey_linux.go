package containers

import (
	"context"
	"time"

	"github.com/trustloom/trustloom/internal/node/containers/merge"
	"github.com/trustloom/trustloom/policy/inventory"
)

const (
	// observeDelay leaves a node's processors to the starts, and spares a short-lived container the search of its image.
	observeDelay = 2 * time.Second
	surveyRetry  = time.Minute
	outOfReach   = "the node agent cannot reach its files"
)

// observe reads the stores of a container that does not have the target image, once. It writes nothing.
func (c *container) observe(ctx context.Context) {
	if sleep(ctx, observeDelay) {
		stores, err := c.findStores(ctx)
		if err != nil && ctx.Err() == nil {
			c.publishSurvey(inventory.Survey{Incomplete: outOfReach})
		}
		for err == nil && c.inTurn(ctx, func() error { return c.survey(ctx, stores) }) != nil && sleep(ctx, surveyRetry) {
			continue
		}
	}
	if c.runtimeRoot != nil {
		_ = c.runtimeRoot.Close()
	}
	<-ctx.Done()
	c.plugin.mutex.Lock()
	defer c.plugin.mutex.Unlock()
	c.finishedAt = time.Now()
}

// sleep reports false if the context has ended first.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}

// findStores has the image searched, for one container of a namespace at a time.
func (c *container) findStores(ctx context.Context) (*record, error) {
	err := c.tenant.Observations.Run(ctx, func() error {
		if err := c.attach(ctx); err != nil {
			return err
		}
		select {
		case <-c.search.done:
		case <-ctx.Done():
		}
		return ctx.Err()
	})
	if err != nil {
		return nil, err
	}
	root, err := c.openLayer(ctx)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	found, _ := c.search.result()
	stores := &record{SearchProblem: found.Problem}
	places := merge.NewPlaces(&stores.Ledger, root, c.mounts)
	places.AddKnown(c.named)
	places.AddFound(found.Paths)
	return stores, nil
}

// survey reads the stores in a record, and reports what they hold. After an error it must be tried again.
func (c *container) survey(ctx context.Context, saved *record) (err error) {
	defer recoverInto(&err)
	limited, cancel := context.WithTimeout(ctx, longestVisit)
	defer cancel()
	root, err := c.openLayer(limited)
	if err != nil {
		return err
	}
	defer root.Close()
	roots, closeAll := c.openEmptyDirs(limited, saved)
	defer closeAll()
	roots[""] = root
	job := merge.Merge{
		Ledger: &saved.Ledger, Root: root, Volumes: roots, Mounts: c.mounts,
		Parse: c.plugin.parseLater, ReadMounted: c.readMounted, Passwords: c.named.Passwords,
	}
	survey, err := job.Survey(limited)
	if survey.Incomplete = saved.SearchProblem; err != nil {
		survey.Incomplete = "reading its stores took more than " + longestVisit.String()
	}
	if ctx.Err() == nil {
		c.publishSurvey(survey)
	}
	return err
}

func (c *container) publishSurvey(survey inventory.Survey) {
	encoded := survey.Encode()
	if !c.plugin.budget.Take(c.Pod.Namespace, encoded, time.Now()) {
		encoded = (&inventory.Survey{Incomplete: "its namespace has added the most that it may to the inventory on this node today"}).Encode()
	}
	c.plugin.mutex.Lock()
	defer c.plugin.mutex.Unlock()
	if c.Inventory == nil || c.Inventory.Object.Name != encoded.Object.Name {
		c.Inventory = encoded
		c.plugin.changed()
	}
}
