package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path"
	"runtime"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/node/agent"
	"github.com/trustloom/trustloom/internal/node/containers"
	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/internal/node/machine/installer"
	"github.com/trustloom/trustloom/internal/node/machine/systemstore"
)

func newNodeAgentCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "node-agent",
		Short:   "Keep bundles' CAs on this node",
		Example: "  trustloom node-agent --node node1 --host-root /host --system-store",
		Args:    cobra.NoArgs,
	}
	flags := cmd.Flags()
	service := &serviceFlags{cluster: addClusterFlags(flags)}
	nodeAgent := &agent.Agent{}
	options := installer.Options{Windows: runtime.GOOS == "windows"}
	flags.StringVar(&nodeAgent.Node, "node", "", "this node's name")
	flags.StringVar(&nodeAgent.Namespace, "namespace", "trustloom", "the release's namespace")
	flags.StringVar(&service.healthAddress, "health-address", "0", "where /healthz and /readyz are served, or 0")
	root := flags.String("host-root", "", "where the node's file system is mounted")
	flags.BoolVar(&options.StoreAccess, "system-store", false, "keep the operating system's store, for the bundles that ask for it")
	flags.StringVar(&options.ContainerdConfig, "containerd-config", "", "containerd's config file (default: the one on its command line)")
	flags.StringVar(&options.RebootSentinel, "reboot-sentinel", "", "a file to create while a restart is needed, for kured")
	flags.StringVar(&nodeAgent.KubeletConfigDir, "kubelet-config-dir", "", "the kubelet's --config-dir, to get a drop-in with the node's TLS profile")
	flags.StringVar(&nodeAgent.StartupTaint, "startup-taint", "", "the key of a taint to lift once the node's trust is verified")
	standIns := flags.StringSlice("stand-ins", nil, "folders under --host-root, such as /dev and /lib64, that are the pod's own and get the links that the node's update command needs")
	mergeImages := flags.Bool("merge-images", false, "serve the target image: add pods' CAs to their containers' own stores, through NRI")
	flags.BoolVar(&nodeAgent.MergeOnly, "merge-only", false, "with --merge-images, leave the node's own trust as it is")
	probe := flags.Bool("probe", false, "with --merge-images, only find out whether this node can merge, and exit")
	remove := flags.Bool("remove", false, "take everything of trustloom's off the node, and exit")
	startedFile := flags.String("started-file", "", "with --merge-images, a file to create after the first attempt to connect to the runtime")
	awaitStart := flags.Bool("await-start", false, "only wait until --started-file exists, as the pod's startup probe")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if *awaitStart {
			return awaitFile(cmd.Context(), *startedFile)
		}
		if *root == "" {
			return cli.Usagef("--host-root is required")
		}
		if nodeAgent.Node == "" && !*remove && !*probe {
			return cli.Usagef("--node is required")
		}
		for _, name := range []string{options.ContainerdConfig, options.RebootSentinel, nodeAgent.KubeletConfigDir} {
			if name != "" && !path.IsAbs(name) {
				return cli.Usagef("%q must be an absolute path on the node", name)
			}
		}
		nodeAgent.Host = host.New(*root)
		nodeAgent.Host.StandIns = *standIns
		if !nodeAgent.Host.IsFolder("/") {
			return fmt.Errorf("--host-root %s is not a folder", *root)
		}
		openInstaller := func() (*installer.Installer, error) {
			return installer.Open(nodeAgent.Host, systemstore.System(nodeAgent.Host), options)
		}
		if *remove {
			opened, err := openInstaller()
			if err != nil {
				return err
			}
			return errors.Join(containers.Remove(nodeAgent.Host), removeFromNode(cmd, opened))
		}
		if *mergeImages {
			if nodeAgent.Images, err = containers.New(nodeAgent.Host); err != nil {
				return err
			}
		}
		if *probe {
			return probeNode(cmd, nodeAgent.Images)
		}
		collectSooner(60)
		return service.serve(cmd, func(ctx context.Context, config *rest.Config) error {
			if nodeAgent.Connect(ctx); *startedFile != "" {
				if err := os.WriteFile(*startedFile, nil, 0o600); err != nil {
					return err
				}
			}
			stopProbes, err := serveAgentProbes(ctx, service.healthAddress, nodeAgent)
			if err != nil {
				return err
			}
			defer stopProbes()
			if err := nodeAgent.TakeOver(ctx); err != nil {
				return err
			}
			// The node's state is read only now, since the earlier agent may have changed it to the last.
			if nodeAgent.Installer, err = openInstaller(); err != nil {
				return err
			}
			return nodeAgent.Run(ctx, config)
		})
	}
	return cmd
}

func awaitFile(ctx context.Context, name string) error {
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 20*time.Second, true, func(context.Context) (bool, error) {
		_, err := os.Stat(name)
		return err == nil, nil
	})
	if err != nil {
		return fmt.Errorf("the agent has not created %s: %w", name, err)
	}
	return nil
}

func removeFromNode(cmd *cobra.Command, from *installer.Installer) error {
	notes, err := from.Remove(cmd.Context())
	if err != nil || len(notes) == 0 {
		return err
	}
	return printLastWords(cmd, notes.String())
}

// probeNode never takes the node over, so it changes no container and installs no gate.
func probeNode(cmd *cobra.Command, images containers.Plugin) error {
	if images == nil {
		return cli.Usagef("--probe goes with --merge-images")
	}
	images.Start(cmd.Context(), func() {})
	if unable := images.Report().Unable; len(unable) > 0 {
		return cmp.Or(printLastWords(cmd, unable[0].Message), cli.ErrReported)
	}
	return nil
}

// printLastWords also makes the text the termination message of a pod, where the pod's creator reads it.
func printLastWords(cmd *cobra.Command, text string) error {
	out := cmd.OutOrStdout()
	if message, err := os.OpenFile(corev1.TerminationMessagePathDefault, os.O_WRONLY, 0); err == nil {
		defer message.Close()
		out = io.MultiWriter(out, message)
	}
	_, err := fmt.Fprintln(out, text)
	return err
}

// serveAgentProbes waits for the port if the agent merges images, since during an upgrade the earlier agent
// has it. That also keeps this agent from writing beside one of release 0.2.0, which takes no lock.
func serveAgentProbes(ctx context.Context, address string, nodeAgent *agent.Agent) (stop func(), err error) {
	if address == "0" {
		return func() {}, nil
	}
	const hint = "choose another port with the chart's nodeAgent.healthPort"
	listener, err := net.Listen("tcp", address)
	if nodeAgent.Images != nil && errors.Is(err, syscall.EADDRINUSE) {
		log.Log.Info("waiting for the earlier agent to end; if something else has " + address + ", " + hint)
		for errors.Is(err, syscall.EADDRINUSE) && ctx.Err() == nil {
			time.Sleep(20 * time.Millisecond)
			listener, err = net.Listen("tcp", address)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, hint)
	}
	routes := http.NewServeMux()
	routes.HandleFunc("/healthz", func(http.ResponseWriter, *http.Request) {})
	routes.HandleFunc("/readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !nodeAgent.Ready() {
			http.Error(w, "the bundles have not been installed yet", http.StatusServiceUnavailable)
		}
	})
	server := &http.Server{Handler: routes, ReadTimeout: 5 * time.Second}
	go func() { _ = server.Serve(listener) }() // It returns at Close.
	return func() { _ = server.Close() }, nil
}
