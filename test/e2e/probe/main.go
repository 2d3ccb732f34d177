// Command probe is the workload of the end-to-end tests: a plain Go client that knows nothing of trustloom.
//
//	probe idle      wait to be stopped
//	probe get URL   print the body
//	probe poll URL  connect anew ten times a second, and pass on the count of failures as ?failed=N
//	probe serve PEM answer on port 8443 with that key and certificate, to clients that the system's roots vouch for
//	probe verify    check the PEM certificate on standard input against the system's roots
package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string) error {
	switch {
	case len(args) == 1 && args[0] == "idle":
		stop := make(chan os.Signal, 1)
		signal.Notify(stop, syscall.SIGTERM, os.Interrupt)
		<-stop
		return nil
	case len(args) == 2 && args[0] == "get":
		response, err := http.Get(args[1])
		if err != nil {
			return err
		}
		defer response.Body.Close()
		_, err = io.Copy(os.Stdout, response.Body)
		return err
	case len(args) == 2 && args[0] == "poll":
		return poll(args[1])
	case len(args) == 2 && args[0] == "serve":
		server := &http.Server{Addr: ":8443", TLSConfig: &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert}}
		return server.ListenAndServeTLS(args[1], args[1])
	case len(args) == 1 && args[0] == "verify":
		return verify(os.Stdin)
	}
	return errors.New("usage: probe idle | get URL | poll URL | serve PEM | verify")
}

func verify(input io.Reader) error {
	text, err := io.ReadAll(input)
	block, _ := pem.Decode(text)
	if block == nil {
		return errors.Join(err, errors.New("no PEM on standard input"))
	}
	certificate, err := x509.ParseCertificate(block.Bytes)
	if err == nil {
		_, err = certificate.Verify(x509.VerifyOptions{})
	}
	return err
}
