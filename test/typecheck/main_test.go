package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestAProgramFailsOnlyForTheSystemThatLacksItsCall(t *testing.T) {
	const program = "./testdata/unixonly"
	if err := checkProgram(program, "darwin/arm64"); err != nil {
		t.Errorf("for macOS: %v", err)
	}
	if err := checkProgram(program, "windows/amd64"); !strings.Contains(fmt.Sprint(err), "undefined: syscall.Umask") {
		t.Errorf("for Windows, the error should name the call: %v", err)
	}
}
