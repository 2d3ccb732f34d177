// Package reason holds every reason code: of findings, conditions, Events and metrics. People's
// scripts and alerts match on them, so CHANGELOG.md names every change to a released code.
//
// The comments beside the codes are written for users: trustloom reason prints them.
// The package imports only the standard library, so that every other can use it, certs and policy too.
package reason
