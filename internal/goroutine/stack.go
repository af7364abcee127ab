package goroutine

// GrowStack doubles a new goroutine's stack. That takes time for each frame, so it
// is several times as quick now as in the middle of its first work.
//
//go:noinline
func GrowStack() {
	var frame [1536]byte
	keep(frame[:])
}

//go:noinline
func keep([]byte) {}
