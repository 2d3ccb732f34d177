package bundle

import (
	"context"
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

type countedSecret struct {
	client.Reader
	reads int
	err   error
}

func (c *countedSecret) Get(_ context.Context, _ client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	c.reads++
	into.(*corev1.Secret).Data = map[string][]byte{"ca.crt": []byte("root"), "tls.crt": []byte("leaf"), "tls.key": []byte("private")}
	return c.err
}

func TestOnlyASecretsNamedKeysAreKeptUntilItChanges(t *testing.T) {
	live := &countedSecret{}
	source := &sourceSecret{live: live, named: sets.New[string]()}
	expect := func(key string, reads int, leaf []byte) {
		t.Helper()
		secret, err := source.read(t.Context(), key)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(map[string][]byte{"ca.crt": []byte("root"), "tls.crt": leaf, "tls.key": nil}, secret.Data); diff != "" || live.reads != reads {
			t.Errorf("%d reads, want %d; -want +got:\n%s", live.reads, reads, diff)
		}
	}
	expect("ca.crt", 1, nil)
	expect("ca.crt", 1, nil)
	expect("tls.crt", 2, []byte("leaf"))

	source.unchanged.Store(false)
	live.err = errors.New("the API server is down")
	if _, err := source.read(t.Context(), "ca.crt"); !errors.Is(err, live.err) {
		t.Errorf("got the error %v", err)
	}
	live.err = nil
	expect("ca.crt", 4, []byte("leaf"))
}
