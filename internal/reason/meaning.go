package reason

import (
	_ "embed"
	"regexp"
	"sync"
)

// The program carries the source of the codes, so that a code and its meaning are written in one place.
//
//go:embed codes.go
var source string

// Meanings returns the comment beside each code.
var Meanings = sync.OnceValue(func() map[string]string {
	constant := regexp.MustCompile(`(?m)^\t\w+ += "(\w+)" +// ([^\r\n]+)`)
	meanings := map[string]string{}
	for _, match := range constant.FindAllStringSubmatch(source, -1) {
		meanings[match[1]] = match[2]
	}
	return meanings
})
