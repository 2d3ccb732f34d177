package controlplane

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/trustloom/trustloom/internal/cli/manifest"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/process"
)

// Install is helm upgrade --install --wait with these arguments, except that it removes no object
// and runs no hook. The target is env unless the arguments name another.
func (cp *ControlPlane) Install(ctx context.Context, helmArgs ...string) error {
	if err := cp.Deploy(ctx, helmArgs...); err != nil {
		return err
	}
	for _, role := range cp.Roles {
		if err := role.AwaitReady(); err != nil {
			return err
		}
	}
	return nil
}

// Deploy is Install without the wait.
func (cp *ControlPlane) Deploy(ctx context.Context, helmArgs ...string) error {
	template := []string{"helm", "template", kubetest.Release, process.InRepo("charts", "trustloom"), "--namespace", kubetest.Release, "--no-hooks"}
	rendered := process.Run("", append(template, kubetest.WithEnvTarget(helmArgs...)...)...)
	if rendered.Err != nil {
		return rendered.Err
	}
	file, err := manifest.Read("the chart", []byte(rendered.Stdout))
	if err != nil {
		return err
	}
	objects := []string{fmt.Sprintf(`{"apiVersion":"v1","kind":"Namespace","metadata":{"name":%q}}`, kubetest.Release)}
	var deployments []appsv1.Deployment
	for _, object := range file.Objects {
		switch {
		case object.Kind == "Deployment":
			var deployment appsv1.Deployment
			err = yaml.UnmarshalStrict(object.JSON, &deployment)
			deployments = append(deployments, deployment)
		case object.Kind == "Service" && object.Name == install.Service:
			// The API server then calls this machine, and still checks the certificate for the Service's name.
			err = object.Patch([]byte(`[{"op":"replace","path":"/spec","value":{"type":"ExternalName","externalName":"localhost"}}]`))
		}
		if err != nil {
			return err
		}
		objects = append(objects, strings.ReplaceAll(string(object.JSON), `"port":443`, fmt.Sprintf(`"port":%d`, cp.WebhookPort)))
	}
	if err := cp.stopRoles(); err != nil {
		return err
	}
	if err := cp.Try(strings.Join(objects, "\n"), "kubectl", "apply", "--server-side", "--force-conflicts", "-f", "-").Err; err != nil {
		return err
	}
	for _, deployment := range deployments {
		if err := cp.run(ctx, deployment.Spec.Template.Spec); err != nil {
			return err
		}
	}
	return nil
}

func (cp *ControlPlane) run(ctx context.Context, pod corev1.PodSpec) error {
	args := pod.Containers[0].Args
	verb := args[0]
	for i, arg := range args {
		// As a kubelet does.
		args[i] = strings.ReplaceAll(arg, "$$", "$")
	}
	config, err := cp.AccountConfig(ctx, pod.ServiceAccountName)
	if err != nil {
		return err
	}
	kubeconfig := filepath.Join(cp.folder, verb+".kubeconfig")
	if err := kubetest.WriteKubeconfig(config, kubeconfig); err != nil {
		return err
	}
	role := &Role{Log: filepath.Join(cp.logs, verb+".log"), command: []string{"env"}}
	for _, address := range []*string{&role.HealthAddress, &role.MetricsAddress} {
		port, err := FreePort()
		if err != nil {
			return err
		}
		*address = fmt.Sprint("127.0.0.1:", port)
	}
	for _, variable := range pod.Containers[0].Env {
		role.command = append(role.command, variable.Name+"="+variable.Value)
	}
	role.command = append(append(role.command, cp.Binary), args...)
	role.command = append(role.command, "--kubeconfig", kubeconfig, "--health-address", role.HealthAddress, "--metrics-address", role.MetricsAddress)
	if verb == "webhook" {
		role.command = append(role.command, "--host=127.0.0.1", fmt.Sprint("--port=", cp.WebhookPort), "--shutdown-delay=0s")
	}
	cp.Roles[verb] = role
	return role.Start()
}

// AccountConfig returns the credentials of one of the release's ServiceAccounts.
func (cp *ControlPlane) AccountConfig(ctx context.Context, account string) (*rest.Config, error) {
	var token authenticationv1.TokenRequest
	serviceAccount := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: kubetest.Release, Name: account}}
	err := cp.SubResource("token").Create(ctx, serviceAccount, &token)
	config := rest.AnonymousClientConfig(cp.Config)
	config.BearerToken = token.Status.Token
	return config, err
}

// As returns a client that acts as one of the release's ServiceAccounts.
func (cp *ControlPlane) As(ctx context.Context, account string) (client.Client, error) {
	config, err := cp.AccountConfig(ctx, account)
	if err != nil {
		return nil, err
	}
	return client.New(config, client.Options{Scheme: cp.Scheme()})
}
