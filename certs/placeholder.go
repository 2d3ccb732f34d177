package certs

import "sync"

// placeholderPEM expired in 1970, and its key was thrown away.
const placeholderPEM = `-----BEGIN CERTIFICATE-----
MIIBqzCCAVKgAwIBAgIUTRx6ARIcTNBGBhqKxQkKAk7CVDowCgYIKoZIzj0EAwIw
NDEyMDAGA1UEAxMpdHJ1c3Rsb29tIHBsYWNlaG9sZGVyIGZvciBhbiBlbXB0eSBi
dW5kbGUwHhcNNzAwMTAxMDAwMDAwWhcNNzAwMTAxMDAwMDAxWjA0MTIwMAYDVQQD
Eyl0cnVzdGxvb20gcGxhY2Vob2xkZXIgZm9yIGFuIGVtcHR5IGJ1bmRsZTBZMBMG
ByqGSM49AgEGCCqGSM49AwEHA0IABCy887DkQIdMamLClkyeMOfP9kFkmM3v+MIl
I8XdQC5zPkVMiGHFCXJm1eeQxEuZdTtK2UtLYmB4veG+aVmzOFmjQjBAMA4GA1Ud
DwEB/wQEAwICBDAPBgNVHRMBAf8EBTADAQH/MB0GA1UdDgQWBBSaifylydK/sM8j
hTFFGAekRRT0iTAKBggqhkjOPQQDAgNHADBEAiBsVXBsb4JaJtc7GnXuhZ5pRmrs
/5kMbDz9f6wRxE9qpQIgGB/cPI0CURMqM3WQcIOesaAFcvM47a4g5xLGQvPQ3hA=
-----END CERTIFICATE-----
`

// Placeholder returns a CA that vouches for nothing. It takes the place of a store's last CA, since
// some clients refuse to start with an empty store, and others take that to mean the public roots.
var Placeholder = sync.OnceValue(func() Certificate {
	read, err := Read("the placeholder", []byte(placeholderPEM))
	if err != nil {
		panic(err)
	}
	return read[0]
})
