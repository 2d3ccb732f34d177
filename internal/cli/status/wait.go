package status

import (
	"context"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/cli/survey"
)

// Await gathers reports until nothing needs attention or the timeout passes. A timeout of zero never passes.
// After the first report it retries on errors, since API servers restart during a rotation.
func Await(ctx context.Context, console cli.Console, c client.Client, options survey.Options, timeout time.Duration) (*survey.Report, error) {
	report, err := survey.Gather(ctx, c, options)
	if err != nil {
		return nil, err
	}
	started, pause, shown := time.Now(), time.Second, ""
	for (err != nil || !report.OK) && (timeout == 0 || time.Since(started) < timeout) {
		progress := fmt.Sprint(err)
		if err == nil {
			progress = report.Progress()
		}
		if progress != shown {
			console.Notef("waiting: %s", progress)
			shown = progress
		}
		time.Sleep(pause)
		asked := time.Now()
		report, err = survey.Gather(ctx, c, options)
		// A large cluster is asked less often.
		pause = min(max(time.Second, 2*time.Since(asked)), time.Minute)
	}
	return report, err
}
