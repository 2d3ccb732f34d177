package bench

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/inventory"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/process"
)

// BenchmarkStatus times status and inventory on one cluster with the default target. No two of its images hold the same CAs.
func BenchmarkStatus(b *testing.B) {
	pods := podCount(b)
	for b.Loop() {
		c := startWithTeams(b)
		c.install(kubetest.DefaultTargets)
		names, someCA := c.fillInventory()
		containers := c.fillWithPods(pods)
		references := c.fillWithReports(pods, containers, names)
		c.awaitIdle(c.Roles["controller"].PID())

		stored := c.bytesUnder("trustloom.dev/cainventories") + c.bytesUnder("trustloom.dev/cacertificates")
		b.ReportMetric(float64(stored)/1e6, "MB/inventory")
		b.ReportMetric(float64(references)/1e6, "MB/references")
		c.timeCommand("status", fmt.Sprint(pods, " current"), "status")
		c.timeCommand("inventory", fmt.Sprint(min(pods, images)+formerRoots+1, " CAs beyond"), "inventory")
		c.timeCommand("inventory-ca", "Still trusted", "inventory", "--ca", someCA)
	}
}

func (c cluster) timeCommand(name, expected string, args ...string) {
	started := time.Now()
	command, err := process.Start(filepath.Join(c.b.TempDir(), name), append([]string{c.Binary, "--kubeconfig", c.Kubeconfig}, args...)...)
	kubetest.Must(c.b, err)
	peaks := process.WatchPeaks(command.PID())
	<-command.Exited()
	c.b.ReportMetric(time.Since(started).Seconds(), "s/"+name)
	c.b.ReportMetric(command.CPU().Seconds(), "cpu-s/"+name)
	screen, err := os.ReadFile(command.Log)
	kubetest.Must(c.b, err)
	c.b.Logf("%s: %s", name, peaks)
	kubetest.Must(c.b, kubetest.Contains(strings.ReplaceAll(string(screen[max(0, len(screen)-2500):]), ",", ""), expected))
}

// formerRoots is how many CAs the images have that are no longer public roots.
const formerRoots = 100

// fillInventory stores what agents would for each image: five stores with public and former roots, and a CA of its own.
// It returns their names, and the fingerprint of a root that all of them have.
func (c cluster) fillInventory() (names []string, fingerprint string) {
	newCA := func(name string) []byte {
		// The padding gives it the size of a root with an RSA key of 4,096 bits.
		padding := pkix.Extension{Id: []int{1, 3, 9999}, Value: append([]byte{4, 0x82, 4, 0}, make([]byte, 1024)...)}
		return testca.New(name, testca.Edit(func(c *x509.Certificate) { c.ExtraExtensions = []pkix.Extension{padding} })).DER
	}
	var former [][]byte
	for i := range formerRoots {
		former = append(former, newCA(fmt.Sprint("former root ", i)))
	}
	var objects []client.Object
	seen := map[inventory.ID]bool{}
	for image := range images {
		var survey inventory.Survey
		var holds []inventory.ID
		for _, root := range certs.PublicRoots() {
			holds = append(holds, inventory.IDOf(root.SHA256()))
		}
		for _, der := range append(slices.Clone(former[image%71:][:30]), newCA(fmt.Sprint("vendor ", image))) {
			survey.AddCertificate(der)
			holds = append(holds, inventory.IDOf(certs.Certificate{Raw: der}.SHA256()))
		}
		for _, path := range []string{
			"/etc/ssl/certs", "/etc/ssl/certs/ca-certificates.crt", "/opt/java/openjdk/lib/security/cacerts",
			"/usr/local/lib/python3.13/site-packages/certifi/cacert.pem", "/usr/local/lib/python3.13/site-packages/pip/_vendor/certifi/cacert.pem",
		} {
			survey.Stores = append(survey.Stores, inventory.Store{Path: path, Holds: holds, Merged: true})
		}
		encoded := survey.Encode()
		names, objects = append(names, encoded.Object.Name), append(objects, encoded.Object)
		for id := range encoded.Certificates {
			if !seen[id] {
				seen[id], objects = true, append(objects, encoded.CertificateObject(id))
			}
		}
	}
	c.createMany(len(objects), func(i int) client.Object { return objects[i] })
	return names, certs.PublicRoots()[0].SHA256()
}

// fillWithReports stores the nodes and their agents' reports. It returns the bytes that those spend on naming inventories.
func (c cluster) fillWithReports(pods, containers int, inventories []string) (references int) {
	count, encoder := (pods+podsPerNode-1)/podsPerNode, protobuf.NewSerializer(c.Scheme(), c.Scheme())
	c.putMany(count, func(i int) (string, []byte, error) {
		node := cloudNode(i)
		node.APIVersion, node.Kind, node.UID = "v1", "Node", uuid.NewUUID()
		stored, err := runtime.Encode(encoder, node)
		return "minions/" + node.Name, stored, err
	})
	c.putMany(count, func(i int) (string, []byte, error) {
		report := v1alpha1.NodeTrust{ObjectMeta: metav1.ObjectMeta{Name: nodeName(i), UID: uuid.NewUUID()}}
		report.APIVersion, report.Kind, report.Status.Inventory = v1alpha1.GroupVersion.String(), "NodeTrust", inventories[0]
		report.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionMergesImages, Status: metav1.ConditionTrue}}
		for pod := i * podsPerNode; pod < min(pods, (i+1)*podsPerNode); pod++ {
			for n := range containers {
				report.Status.Containers = append(report.Status.Containers, v1alpha1.NodeContainer{ID: containerID(pod, n), Inventory: inventories[pod%images]})
			}
		}
		references += (len(report.Status.Containers) + 1) * len(`,"inventory":""`+inventories[0])
		stored, err := json.Marshal(report)
		return "trustloom.dev/nodetrusts/" + report.Name, stored, err
	})
	return references
}
