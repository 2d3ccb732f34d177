// Package reason holds every reason code: of findings, conditions, Events and metrics. People's
// scripts and alerts match on them, so CHANGELOG.md names every change to a released code.
//
// docs/reasons.md is generated from the comments beside the codes, which are written for users.
// The package imports nothing, so that every other can use it, certs and policy too.
package reason
