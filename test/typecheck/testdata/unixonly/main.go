// Command unixonly calls a function that Windows lacks.
package main

import "syscall"

func main() { syscall.Umask(0) }
