//go:build race

package tunny_test

const raceDetector = true
