package inject_test

// Helpers for the tests of pods and DaemonSets.
