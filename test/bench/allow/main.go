// Command allow is the yardstick of the benchmarks: a controller-runtime webhook that allows everything.
// At /patch it answers with one fixed patch, which shows what the API server spends on any webhook that gives it.
package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"

	"github.com/go-logr/logr"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

const answer = `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":%q,"allowed":true,"patchType":"JSONPatch","patch":"%s"}}`

func main() {
	options := webhook.Options{Host: "127.0.0.1"}
	flag.IntVar(&options.Port, "port", 0, "port to serve HTTPS on")
	flag.StringVar(&options.CertDir, "certs", "", "folder with tls.crt and tls.key")
	patch := flag.String("patch", "", "the base64 of the JSON patch for /patch")
	flag.Parse()
	ctrllog.SetLogger(logr.Discard())
	server := webhook.NewServer(options)
	server.Register("/allow", &admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
		return admission.Allowed("")
	})})
	server.Register("/patch", http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		// It decodes nothing. The answer needs only the request's UID, which comes first in a review.
		body, _ := io.ReadAll(request.Body)
		_, rest, _ := bytes.Cut(body, []byte(`"uid":"`))
		uid, _, _ := bytes.Cut(rest, []byte(`"`))
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, answer, uid, *patch)
	}))
	log.Fatal(server.Start(context.Background()))
}
