package reason

import (
	"embed"
	"regexp"
	"sync"
)

// The program carries this package's source, so that a code and its meaning are written in one place.
//
//go:embed *.go
var source embed.FS

// Meanings returns the comment beside each code.
var Meanings = sync.OnceValue(func() map[string]string {
	constant := regexp.MustCompile(`(?m)^\t\w+ += "(\w+)" +// ([^\r\n]+)`)
	meanings := map[string]string{}
	// Embedded files can always be read.
	files, _ := source.ReadDir(".")
	for _, file := range files {
		text, _ := source.ReadFile(file.Name())
		for _, match := range constant.FindAllStringSubmatch(string(text), -1) {
			meanings[match[1]] = match[2]
		}
	}
	return meanings
})
